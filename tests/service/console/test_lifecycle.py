"""A name's versions and aliases, and a model's origin and drift."""

import re

import numpy as np
import pandas as pd
from playwright.sync_api import expect

QUICK = {"kernel": "gaussian", "gamma": 0.5, "C": 10.0}


def prices(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(-2, 2, (rows, 2)).round(3), columns=["size", "age"])
    return frame.assign(price=np.sin(2 * frame["size"]) * frame.age + random.normal(scale=0.1, size=rows))


def confirm(page, name):
    page.dialog.get_by_role("button", name=name, exact=True).click()


def test_a_name_is_retrained_compared_promoted_and_rolled_back(server, visit):
    def serving():
        return server.http.get("/models/prices@live").json()["version"]

    server.train(prices(15, 0), QUICK, target="price", name="prices")
    page = visit("/#/names")
    page.follow("prices")
    page.field("Alias").fill("live")
    page.press("Set the alias")
    expect(page.get_by_role("heading", name="prices@live")).to_be_visible()

    page.follow("Retrain")
    page.choose(prices(200, 1).drop(columns="age"), "lacking.csv")
    confirm(page, "Retrain")
    expect(page.alert).to_contain_text(re.compile("lacking.csv was refused.*'age'"))
    assert server.http.get("/datasets").json()["items"][0]["name"] != "lacking.csv"
    page.choose(prices(200, 1), "April.csv")
    expect(page.dialog).to_contain_text("It learns from April.csv, and from the 15 rows of")
    confirm(page, "Retrain")
    expect(page.heading).to_have_text("prices@2")
    page.follow("Origin")
    expect(page.get_by_role("row", name="April.csv")).to_contain_text("200")
    expect(page.locator(".facts")).to_contain_text(re.compile("Targetprice.*Gamma0.5"))

    model_file = page.downloaded("Download the model")
    page.follow("Models")
    for version, ref in ((1, "prices@live"), (2, "prices")):
        row = page.get_by_role("row", name=f"prices@{version}")
        expect(row.locator(".badge")).to_have_text([ref])
        expect(row).to_contain_text(re.compile(r"RMSE [\d.]+ to [\d.]+, on (15|215) rows"))

    page.follow("prices")
    page.follow("Compare and promote")
    page.choose(prices(200, 2), "May.csv")
    expect(page.get_by_text("prices@2 is better than prices@live.")).to_be_visible()
    page.field("Version").select_option("1")
    page.field("Against").select_option("2")
    expect(page.get_by_text("prices@1 is worse than prices@2.")).to_be_visible()
    expect(page.button("Promote to live")).to_have_count(0)
    page.field("Against").select_option("live")
    page.field("Version").select_option("2")
    page.press("Promote to live")
    confirm(page, "Promote")
    history = page.get_by_role("region", name="History of live").locator("tbody tr")
    expect(history.first).to_contain_text(re.compile(r"Promotedversion 2.*RMSE differs by -.*on 200 rows"))
    assert serving() == 2

    page.press("Roll back")
    confirm(page, "Roll back")
    expect(history).to_contain_text(["Rolled backversion 1", "Promoted", "Set by hand"])
    assert serving() == 1

    page.follow("Models")
    page.choose(model_file.path().read_bytes(), model_file.suggested_filename)
    expect(page.dialog).to_contain_text("Callers of “prices” now get prices@2")
    confirm(page, "Import")
    expect(page.heading).to_have_text("prices@3")


def test_drift_is_shown_for_traffic_and_for_a_file(server, visit):
    model = server.train(prices(300, 0), QUICK, target="price")["model"]
    page = visit(f"/#/models/{model}/drift")
    expect(page.get_by_text("It has answered no rows")).to_be_visible()
    page.choose(prices(300, 1))
    expect(page.get_by_text("No column shows drift, judged on 300 rows.")).to_be_visible()
    server.predict(model, prices(300, 2).assign(age=lambda rows: rows.age * 1000).to_dict("records"))
    page.reload()
    expect(page.get_by_text("“age” has drifted")).to_be_visible()
    expect(page.get_by_role("row", name="size")).to_contain_text("no sign of drift")

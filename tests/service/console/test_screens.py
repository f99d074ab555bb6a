"""The console, /docs and the saved report, in a real browser."""

import re

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from cellsvm import load

KEY = "a-key-for-the-console-0123456789abcdef"

# Markup for browsers, for the chart library and its templates, and for the element that holds a saved report.
SIZE, KIND, TARGET = "<img src=x onerror=ran=1>", "<a href='/x'>k</a>", "</script><script>ran=1</script>"
LABELS = ["<b>no</b>", "&lt;%{x}<br>"]

CLASS_CHARTS = ["Confusion matrix", "ROC curve", "Calibration", "Feature importances"]
CHARTS = {
    "classification": [*CLASS_CHARTS, f"Effect of {SIZE}"],
    "neyman_pearson": CLASS_CHARTS,
    "roc": CLASS_CHARTS,
    "feature_line": CLASS_CHARTS,
    "regression": ["True against predicted", "Residuals", "Feature importances", f"Effect of {SIZE}"],
    "quantile": ["Quantile bands", "Calibration", "Feature importances"],
    "expectile": ["Expectile bands", "Calibration", "Feature importances", "Search surface"],
    "one_class": ["Scores", "Feature importances"],
    "clustering": ["Clusters", "Cluster sizes", "Feature importances"],
}


def table(rows=500, *, numeric=False):
    random = np.random.default_rng(0)
    size, kind = random.normal(size=rows), random.choice(["<i>u</i>", "v"], rows)
    value = 2 * size + (kind == "v") + random.normal(scale=0.3, size=rows)
    target = value if numeric else np.where(value > 1.5, LABELS[1], LABELS[0])
    return pd.DataFrame({SIZE: size, KIND: kind, "noise": random.normal(size=rows), TARGET: target})


def texts(chart, selector):
    return chart.locator(selector).all_text_contents()


def hover_text(page, chart, selector, x=0.5, y=0.5):
    chart.scroll_into_view_if_needed()
    box = chart.locator(selector).first.bounding_box()
    page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
    return chart.locator(".hovertext").text_content()


def check_markup_is_text_in_the_report(page):
    confusion, importances = page.drawn("Confusion matrix"), page.drawn("Feature importances")
    assert sorted(texts(confusion, ".xtick")) == sorted(texts(confusion, ".ytick")) == sorted(LABELS)
    first = texts(confusion, ".ytick")[0]
    assert hover_text(page, confusion, ".hm image", 0.2, 0.2).startswith(f"True: {first}Predicted: {first}")
    assert texts(importances, ".ytick")[:2] == [SIZE, KIND]
    assert hover_text(page, importances, ".point").startswith(f"{SIZE}: ")
    expect(page.get_by_role("cell", name=SIZE)).to_be_visible()


def test_a_dropped_file_becomes_a_report_a_prediction_and_downloads(server, visit, tmp_path):
    page, rows = visit("/"), table()
    dropped = page.evaluate_handle(
        "text => { const it = new DataTransfer(); it.items.add(new File([text], '<b>f.csv')); return it }",
        rows.to_csv(index=False),
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.heading).to_have_text("<b>f.csv")
    expect(page.locator("td.name")).to_have_text(list(rows))
    expect(page.get_by_role("row", name=KIND)).to_contain_text("<i>u</i>")
    expect(page.field("Target")).to_have_value(TARGET)
    page.get_by_label("Use noise").uncheck()
    page.get_by_label("Model name").fill("dropped")
    page.press("Train")

    expect(page.heading).to_have_text("dropped@1")
    check_markup_is_text_in_the_report(page)
    report = server.http.get("/models/dropped/report").json()
    assert list(report["importances"]) == [SIZE, KIND]
    expect(page.locator(".tiles")).to_contain_text(f"{report['summary']['validation']['estimate']:.1%}")
    page.downloaded("Download the model").save_as(tmp_path / "model")
    page.downloaded("Save the report").save_as(tmp_path / "report.html")
    saved = visit((tmp_path / "report.html").as_uri(), offline=True)
    check_markup_is_text_in_the_report(saved)
    day = server.http.get("/models/dropped").json()["created"][:10]
    expect(saved.locator(".subtitle")).to_contain_text(f"Target: {TARGET} · Model stored on {day}")

    page.follow("Try a prediction")
    for size, label in (("2.125", LABELS[1]), ("-2", LABELS[0])):
        page.field(SIZE).fill(size)
        page.field(SIZE).press("Enter")
        expect(page.locator(".verdict")).to_have_text(label)
    assert texts(page.drawn("Probabilities"), ".ytick") == LABELS
    assert texts(page.drawn("Why"), ".ytick") == [SIZE, KIND]
    page.field(SIZE).fill("<b>big")
    page.press("Predict")
    expect(page.alert).to_contain_text("<b>big")

    page.follow("Score a file")
    page.choose(rows)
    scored = pd.read_csv(page.downloaded("Download CSV").path())
    assert list(scored["prediction"]) == list(load(tmp_path / "model").predict(rows))
    assert f"probability_{LABELS[0]}" in scored


@pytest.mark.parametrize("scenario", CHARTS)
def test_each_scenario_trains_draws_its_charts_and_predicts(server, visit, scenario):
    page = visit("/")
    page.choose(table(300, numeric=scenario in ("regression", "quantile", "expectile")), f"ui-{scenario}.csv")
    page.field("Scenario").select_option(scenario)
    expect(page.field("Target")).to_be_visible(visible=scenario not in ("one_class", "clustering"))
    expect(page.field("Levels")).to_be_visible(visible=scenario in ("quantile", "expectile"))
    if scenario == "quantile":
        page.field("Levels").fill("0.2, 0.5, 0.8")
    if scenario == "expectile":  # a blend may have no search to show
        page.get_by_text("More options").click()
        page.field("Kernel").select_option("gaussian")
    page.press("Train")
    for title in CHARTS[scenario]:
        page.drawn(title)
    page.follow("Try a prediction")
    page.press("Predict")
    page.drawn("Why")
    if scenario == "quantile":
        expect(page.locator(".halves dt")).to_have_text(["20%", "50%", "80%"])


def test_sparse_rows_train_and_a_libsvm_model_is_imported(server, visit, libsvm_model):
    page = visit("/")
    lines = [f"{row % 2} {1 + row % 2}:1 {3 + row}:0.5\n" for row in range(80)]
    page.choose("".join(lines).encode(), "rows.svm")
    page.press("Train")
    page.drawn("Confusion matrix")
    page.follow("Try a prediction")
    page.get_by_label("Features").fill("2:1")
    page.press("Predict")
    expect(page.locator(".verdict")).to_have_text("1")

    page.follow("Models")
    expect(page.get_by_role("heading", name="Import a model")).to_be_visible()
    page.choose(libsvm_model, "from-libsvm@7.model")
    page.press("Import")
    expect(page.heading).to_have_text("from-libsvm@1")
    expect(page.get_by_role("row", name="imported")).to_contain_text("LIBSVM")
    page.follow("Try a prediction")
    page.get_by_label("Features").fill("2:3")
    page.press("Predict")
    expect(page.locator(".verdict")).to_have_text("-1")


def test_an_ambiguous_file_shows_the_servers_reason_and_is_read_with_options(server, visit):
    content = b"a;y\n" + b"".join(b"%d,%03d;x\n" % (1 + row % 9, 101 + row) for row in range(40))
    page = visit("/")
    page.choose(content)
    expect(page.alert).to_contain_text(re.compile("rows.csv was refused.*'a'.*Set “Decimal mark” to"))
    expect(page.field("Decimal mark")).to_have_attribute("aria-invalid", "true")
    page.field("Decimal mark").select_option(",")
    page.press("Send the file again")
    expect(page.locator(".facts")).to_contain_text("DelimitersemicolonDecimal markcomma")
    expect(page.field("Type of a").locator(":checked")).to_have_text("number (as found)")

    page.field("Model name").fill("reread")
    page.get_by_text("Read it another way").click()
    expect(page.field("Decimal mark")).to_have_value(",")
    page.field("Decimal mark").select_option(".")
    page.press("Send the file again")
    expect(page.locator(".facts")).to_contain_text("Decimal markpoint")
    expect(page.field("Model name")).to_have_value("reread")
    page.press("Train")  # on a target of one class
    expect(page.alert).to_contain_text("'y'")


def test_a_running_job_is_watched_cancelled_and_deleted_with_the_keyboard(server, visit):
    job = server.start_long_job(name="watched")
    try:
        page = visit("/#/jobs")
        page.get_by_role("link", name="watched").press("Enter")
        expect(page.get_by_role("status")).to_contain_text(re.compile(r"running \d+%"))
        for _ in range(2):  # past the data set's link
            page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text("cancelled")
        assert server.job(job["id"])["status"] == "cancelled"
    finally:
        server.http.post(f"/jobs/{job['id']}/cancel")
    page.get_by_role("button", name="Delete").press("Enter")
    expect(page.dialog).to_be_visible()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.heading).to_have_text("Jobs")
    assert server.http.get(f"/jobs/{job['id']}").status_code == 404


def test_with_a_key_the_page_is_open_and_asks_for_it(start_server, visit):
    keyed = start_server(CELLSVM_API_KEY=KEY)
    page, addresses = visit(keyed.url + "/"), []
    page.on("request", lambda request: addresses.append(request.url))
    page.get_by_label("API key").fill("wrong")
    page.press("Continue")
    expect(page.alert).to_contain_text("missing or wrong")
    page.get_by_label("API key").fill(KEY)
    page.press("Continue")
    page.choose(table(100))
    with keyed.paused_worker(), page.expect_response(re.compile("/events")) as events:
        page.press("Train")
    assert events.value.ok
    page.drawn("Confusion matrix")
    assert load(page.downloaded("Download the model").path()).report_.summary.rows == 100
    assert not any(KEY in address for address in addresses)
    page.press("Forget the key")
    expect(page.get_by_label("API key")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.alert).to_have_text("This service needs its API key.")
    page.press("Enter the key")
    page.field("API key").fill(KEY)
    page.press("Continue")
    page.drawn("Confusion matrix")


def test_every_screen_fits_a_dark_phone(server, visit):
    job = server.train(table(100), target=TARGET, name="n" * 64)
    page = visit("/", viewport={"width": 360, "height": 700}, color_scheme="dark")
    model = f"models/{job['model']}"
    screens = ["datasets", f"datasets/{job['dataset']}", "jobs", f"jobs/{job['id']}", "models", "nothing"]
    screens += ["names", *(f"names/{job['name']}/{tab}" for tab in ("versions", "compare", "retrain"))]
    screens += [f"{model}/{tab}" for tab in ("predict", "score", "origin", "drift")]
    for screen in [*screens, "models/gone", model]:
        page.goto(f"{server.url}/#/{screen}")
        assert page.alert.count() == (screen in ("nothing", "models/gone"))
        assert page.evaluate("document.documentElement.scrollWidth") == 360, screen
    tick = page.drawn("Confusion matrix").locator(".xtick text").first
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(tick).to_have_css("fill", "rgb(156, 165, 185)")
    page.emulate_media(color_scheme="light")
    expect(tick).to_have_css("fill", "rgb(89, 97, 117)")


def test_docs_load_from_this_origin_and_call_a_route(server, visit):
    page = visit("/docs")
    page.locator(".opblock-summary-path", has_text="/healthz").click()
    page.locator(".try-out__btn").click()
    page.locator(".execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("alive")
    for operation in ("create_dataset", "train"):
        block = page.locator(f".opblock[id$='-{operation}']")
        block.locator(".opblock-summary-path").click()
        block.locator(".try-out__btn").click()
        row = block.locator("[data-param-name=types], [data-property-name=types]")
        expect(row.locator("input").first).to_have_attribute("type", "text")
    expect(block.locator("[data-property-name=file] input")).to_have_attribute("type", "file")


def test_pages_forbid_inline_code_and_only_listed_files_are_served(server):
    with httpx.Client(base_url=server.url) as http:
        for path in ("/", "/docs", "/api/v1/models/demo-iris/report.html"):
            policy = http.get(path).headers["content-security-policy"]
            assert policy.startswith("default-src 'none'") and "frame-ancestors 'none'" in policy
            assert not re.search(r"unsafe-inline|unsafe-eval|http|\* ", policy)
        tag = http.get("/static/vendor/plotly.min.js").headers["etag"]
        assert http.get("/static/vendor/plotly.min.js", headers={"If-None-Match": tag}).status_code == 304
        for path in ("console/console.html", "console/%2E%2E/pages.py", "vendor/widgetbundle.js", "console"):
            assert http.get(f"/static/{path}").status_code == 404


def test_many_classes_show_their_mistakes_and_long_labels_stay_apart(server, visit):
    classes = np.repeat(np.arange(12), 10)
    rows = pd.DataFrame(np.eye(12)[np.minimum(classes, 10)]).add_prefix(
        "Answer to the survey's question number "
    )
    rows += np.random.default_rng(0).normal(scale=0.01, size=rows.shape)  # the last two classes are alike
    labels = [
        f"Furniture > Living room > {'Sofas' if at % 2 else 'Shelves'} > Series {at}" for at in range(12)
    ]
    job = server.train(rows.assign(y=np.array(labels)[classes]), {"kernel": "linear"}, target="y")
    page = visit(f"/#/models/{job['model']}", viewport={"width": 360, "height": 700})
    for title, count in (("Confusion matrix", 12), ("Feature importances", 10)):
        ticks = texts(page.drawn(title), ".ytick")
        assert len(set(ticks)) == count and max(map(len, ticks)) < 30
    mistakes = page.get_by_role("region", name="Commonest mistakes").locator("td.name")
    assert set(mistakes.all_text_contents()) == set(labels[10:])
    legend = texts(page.drawn("ROC curve"), ".legendtext")
    assert sum("10 (" in entry or "11 (" in entry for entry in legend) == 2
    expect(page.get_by_text("The 8 classes with the most mistakes")).to_be_visible()


def test_a_report_warns_first_and_shows_later_rows_effects_words_and_members(server, visit):
    random, days = np.random.default_rng(0), pd.date_range("2023-01-01", periods=400)
    size, mood = random.normal(size=len(days)), random.integers(0, 2, len(days))
    filler = (" ".join(random.choice([f"w{at}" for at in range(60)], 6)) for _ in days)
    rows = pd.DataFrame({"day": days, SIZE: size, KIND: random.choice(["<b>U</b>", "V"], len(days))})
    rows["note"] = [f"{words} {('dreadful', 'splendid')[at]}" for words, at in zip(filler, mood, strict=True)]
    rows["y"] = size + 2 * mood + 2 * (rows[KIND] == "V") + random.normal(scale=0.3, size=len(days))
    job = server.train(rows, target="y")
    report = server.http.get(f"/models/{job['model']}/report").json()
    page = visit(f"/#/models/{job['model']}")
    later = report["summary"]["validation_later"]["estimate"]
    expect(page.locator(".tiles")).to_contain_text(f"RMSE on rows with a later “day”{later:.3g}")
    assert texts(page.drawn("Later rows"), ".legendtext") == ["90% interval", "Predicted", "True"]
    assert set(texts(page.drawn(f"Effect of {KIND}"), ".xtick")) == {"<b>U</b>", "V"}
    expect(page.get_by_role("row", name="note higher")).to_contain_text("splendid")
    members = page.get_by_role("region", name="Members").locator("td.name")
    expect(members).to_have_text([member["name"] for member in report["members"]])
    page.follow("Try a prediction")
    page.field("note").fill("simply dreadful")
    page.press("Predict")
    assert "dreadful" in texts(page.drawn("Words in note"), ".ytick")

    leaky = server.train(rows[[SIZE, "y"]].assign(copy=rows["y"]), target="y")
    page.goto(f"{server.url}/#/models/{leaky['model']}")
    expect(page.locator(".report > :first-child")).to_contain_text(re.compile("'copy' alone gives.*its box"))
    page.follow("Change the choices and train again")
    expect(page.field("Target")).to_have_value("y")

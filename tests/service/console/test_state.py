"""What a user chose is what is trained, and a screen that is left lets go."""

import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

QUICK = {"kernel": "gaussian", "gamma": 0.1, "C": 1.0}


def calls(rows=80):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"age": random.normal(size=rows).round(3), "region": random.integers(1, 4, rows)})
    frame["clarity"] = random.choice(["VS1", "SI2", "IF"], rows)
    frame["duration"] = random.normal(size=rows).round(3)
    return frame.assign(y=np.where(frame.age + frame.duration > 0, "yes", "no"))


@pytest.fixture
def stored(server):
    def store(name, frame=None):
        content = (calls() if frame is None else frame).to_csv(index=False)
        return server.http.post("/datasets", content=content, params={"name": name}).json()["id"]

    return store


@pytest.fixture(scope="module")
def model(server):
    return server.train(calls(), QUICK, target="y", name="calls")["model"]


def jobs_on(server, dataset):
    return [job for job in server.http.get("/jobs").json()["items"] if job["dataset"] == dataset]


def kinds(server, ref):
    return {column["name"]: column["kind"] for column in server.http.get(f"/models/{ref}").json()["inputs"]}


def test_the_form_is_as_it_was_left_and_a_type_needs_no_second_upload(server, visit, stored):
    dataset = stored(name := "Café crème - Größe.2024.csv")
    page = visit(f"/#/datasets/{dataset}")
    expect(page.heading).to_have_text(name)
    expect(page.field("Model name")).to_have_value("Cafe-creme-Grosse-2024")
    page.press("Use none")
    expect(page.get_by_text("Learning from 0 of 4 columns.")).to_be_visible()
    page.press("Use all")
    page.field("Use duration").uncheck()
    page.field("Type of region").select_option("category")
    page.field("Model name").fill("as-left")
    page.get_by_text("More options").click()
    page.field("C").fill("2")
    page.button("Train").dblclick()
    expect(page.heading).to_have_text("as-left@1")
    assert len(jobs_on(server, dataset)) == 1

    page.go_back()
    expect(page.field("Use duration")).not_to_be_checked()
    page.reload()
    expect(page.field("C")).to_have_value("2")
    page.press("Train")
    expect(page.heading).to_have_text("as-left@2")
    for ref in ("as-left@1", "as-left@2"):
        assert kinds(server, ref) == {"age": "number", "region": "category", "clarity": "category"}

    for screen, way_back in (
        (f"jobs/{jobs_on(server, dataset)[0]['id']}", "Change the choices and train again"),
        ("datasets", name),
    ):
        page.goto(f"{server.url}/#/{screen}")
        page.follow(way_back)
        expect(page.field("Use duration")).not_to_be_checked()
        expect(page.field("Type of region")).to_have_value("category")
        expect(page.field("C")).to_have_value("2")
    page.follow("Start afresh")
    expect(page.field("Use duration")).to_be_checked()


def test_a_name_says_what_it_serves_and_is_not_changed_without_asking(server, visit, stored, model):
    dataset = stored("calls.csv", calls().assign(extra=range(80)))
    page = visit(f"/#/datasets/{dataset}")
    expect(page.get_by_text("Callers of “calls” now get calls@1: Classification of “y”.")).to_be_visible()
    page.press("Train")
    expect(page.dialog.get_by_role("listitem")).to_have_text([re.compile("learns from “extra”")])
    page.press("Cancel")
    page.field("Use extra").uncheck()
    page.field("Scenario").select_option("one_class")
    page.press("Train")
    expect(page.dialog).to_contain_text("Its scenario is One-class.It has no target.")
    page.keyboard.press("Enter")
    expect(page.dialog).to_have_count(0)
    assert jobs_on(server, dataset) == []


def test_a_refusal_marks_its_field_and_uses_the_forms_words(server, visit, stored):
    days = [f"0{1 + row % 9}/0{1 + row % 7}/2024" for row in range(80)]
    dataset = stored("refused.csv", calls().assign(day=days))
    page = visit(f"/#/datasets/{dataset}?target=age&scenario=quantile&C=1,5")
    refusals = [
        ("C", "", "C: “1,5” could be one number or a list."),
        ("Levels", "low", "Levels: It should be a valid number."),
    ]
    page.press("Train")
    for label, typed, words in refusals:
        if typed:
            page.field(label).fill(typed)
            page.press("Train")
        expect(page.alert).to_have_text(re.compile("^" + re.escape(words)))
        expect(page.locator("[aria-invalid]")).to_have_id(page.field(label).get_attribute("id"))
        page.field(label).fill("")
    page.press("Train")
    expect(page.alert).to_contain_text("the type of “day” to “date, day first” or “date, month first”")
    expect(page.field("Type of day")).to_have_attribute("aria-invalid", "true")
    assert jobs_on(server, dataset) == []


def test_reading_options_are_chosen_from_lists_and_belong_to_one_file(visit):
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        calls(10).to_excel(writer, sheet_name="Spring", index=False)
        calls(20).to_excel(writer, sheet_name="Autumn", index=False)
    page = visit("/")
    page.choose(book.getvalue(), "book.xlsx")
    expect(page.field("Sheet").locator("option")).to_contain_text(["Spring", "Autumn"])
    page.field("Decimal mark").select_option(",")
    page.choose(calls())
    expect(page.field("Type of age").locator(":checked")).to_have_text("number (as found)")

    page.follow("Train")
    page.choose(book.getvalue(), "book.xlsx")
    page.field("Sheet").select_option("Autumn")
    page.press("Send the file again")
    expect(page.locator(".subtitle")).to_contain_text("20 rows")

    page.follow("Train")
    page.get_by_text("Reading options").click()
    page.field("Delimiter").select_option(label="tab")
    page.choose(b"a,b\tc\nx,y\t1\nz,w\t2\n")
    expect(page.locator("td.name")).to_have_text(["a,b", "c"])


def test_a_dialog_names_its_subject_and_closes_with_its_screen(server, visit, stored):
    first, second = stored("A.csv"), stored("B.csv")
    page = visit(f"/#/datasets/{first}")
    expect(page.heading).to_have_text("A.csv")
    page.goto(f"{server.url}/#/datasets/{second}")
    expect(page.heading).to_have_text("B.csv")
    page.press("Delete")
    expect(page.dialog).to_contain_text("Delete the data set B.csv?")
    expect(page.button("Cancel")).to_be_focused()
    page.go_back()
    expect(page.heading).to_have_text("A.csv")
    expect(page.dialog).to_have_count(0)
    assert all(server.http.get(f"/datasets/{each}").is_success for each in (first, second))


def test_what_was_begun_on_a_screen_since_left_is_told_and_takes_nothing_over(visit, stored):
    page = visit(f"/#/datasets/{stored('slow.csv')}?kernel=gaussian&gamma=1&C=1")
    held = page.hold(r"/v1/(jobs|datasets)\?(name.*)?$")
    page.press("Train")
    page.until(lambda: held)
    page.follow("Train")
    expect(page.heading).to_have_text("Train a model")
    held.pop().continue_()
    expect(page.locator("#notices")).to_contain_text("The job that you sent has started.")
    expect(page.heading).to_have_text("Train a model")

    page.choose(calls(), "left.csv")
    page.until(lambda: held)
    page.follow("Names")
    expect(page.locator("#notices")).to_contain_text("Sending left.csv was stopped")


def test_stopping_while_a_file_is_read_stores_nothing(server, visit):
    long = gzip.compress(b"a,b\n" + b"1,x\n2,y\n" * 10**7, 1)
    page = visit("/")
    expect(page.heading).to_have_text("Train a model")
    page.evaluate("""() => new MutationObserver(() => {
        if (document.querySelector(".upload")?.textContent.includes("Reading"))
            document.querySelector(".upload button").click()
    }).observe(document.body, { subtree: true, childList: true })""")
    answered = server.log.count("/datasets")
    page.choose(long, "stopped.csv.gz")
    expect(page.get_by_text("Sending stopped.csv.gz was stopped.")).to_be_visible()
    page.until(lambda: server.log.count("/datasets") > answered)
    assert "stopped.csv.gz" not in [each["name"] for each in server.http.get("/datasets").json()["items"]]


def test_a_job_is_never_shown_as_running_once_that_is_not_known(server, visit):
    job = server.start_long_job(name="listed")
    try:
        page = visit("/#/jobs")
        row = page.get_by_role("row", name="listed")
        row.get_by_text("Classification").click()
        page.context.set_offline(True)
        expect(row).to_contain_text("unknown")
        page.context.set_offline(False)
        expect(row).to_contain_text("running")

        other = visit(f"/#/datasets/{job['dataset']}")
        other.press("Delete")
        other.dialog.get_by_role("button", name="Delete").click()
        expect(other.alert).to_contain_text("the job for listed still needs upload")
        other.route(re.compile("/events"), lambda route: route.abort())
        other.follow("the job for listed")
        expect(other.get_by_role("status")).to_contain_text("unknown")
    finally:
        server.http.post(f"/jobs/{job['id']}/cancel")
    expect(row).to_contain_text("cancelled")


def test_scored_rows_are_named_after_their_file_and_go_when_another_is_chosen(visit, model):
    page, rows = visit(f"/#/models/{model}/score"), calls().assign(id="007")
    page.choose(rows, "March calls.csv")
    expect(page.get_by_role("heading", name="Scoring March calls.csv")).to_be_visible()
    page.reload()
    download = page.downloaded("Download CSV")
    assert download.suggested_filename == "March calls-scored.csv"
    scored = pd.read_csv(download.path(), dtype=str)
    assert list(scored)[:7] == [*rows, "prediction"] and set(scored["id"]) == {"007"}

    page.choose(rows.drop(columns="age"), "April calls.csv")
    expect(page.alert).to_contain_text(re.compile("April calls.csv was refused.*'age'"))
    expect(page.button("Download CSV")).to_have_count(0)


def test_the_try_form_takes_any_category_and_drops_an_answer_when_it_is_edited(visit, model):
    page = visit(f"/#/models/{model}/predict", viewport={"width": 360, "height": 400})
    expect(page.field("clarity").locator("option")).to_contain_text(["IF", "SI2", "VS1"])
    assert page.locator(".inputs").evaluate("node => node.scrollHeight <= node.clientHeight")
    page.field("clarity").select_option(label="Another value…")
    page.field("Another value of clarity").fill("VVS9")
    page.press("Predict")
    expect(page.get_by_text("Training never met this category in clarity")).to_be_visible()
    expect(page.locator("pre")).to_contain_text(re.compile(r"predict\?outputs=probabilities.*VVS9"))
    page.field("age").fill("3")
    expect(page.locator(".verdict")).to_have_count(0)
    page.reload()
    expect(page.field("Another value of clarity")).to_have_value("VVS9")

"""The console, /docs and the saved report, in a real browser. Every test also checks its page's conduct."""

import os
import re
import shutil

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from cellsvm import load

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
KEY = "a-key-for-the-console-0123456789abcdef"
PATIENCE_MS = 60_000

# Markup for browsers, for the chart library and its templates, and for the element that holds a saved report.
SIZE, KIND, TARGET = "<img src=x onerror=ran=1>", "<a href='/x'>k</a>", "</script><script>ran=1</script>"
LABELS = ["<b>no</b>", "&lt;%{x}<br>"]

CLASS_CHARTS = ["Confusion matrix", "ROC curve", "Calibration", "Feature importances"]
SEARCH = ["Feature importances", "Search surface"]
CHARTS = {
    "classification": [*CLASS_CHARTS, "Search surface"],
    "neyman_pearson": [*CLASS_CHARTS, "Search surface"],
    "roc": [*CLASS_CHARTS, "Search surface"],
    "feature_line": CLASS_CHARTS,
    "regression": ["True against predicted", "Residuals", *SEARCH],
    "quantile": ["Quantile bands", "Calibration", *SEARCH],
    "expectile": ["Expectile bands", "Calibration", *SEARCH],
    "one_class": ["Scores", "Feature importances"],
    "clustering": ["Clusters", "Cluster sizes", "Feature importances"],
}


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("There is no chromium on PATH. Install it, or name a browser in the variable CHROMIUM.")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Opens an address. Afterwards nothing may have left its origin, broken its policy, thrown or run."""
    pages, faults = [], []

    def open_page(address, **options):
        own = re.match(r"http://[^/]+/|.*", address)[0]
        page = browser.new_page(**options)
        pages.append(page)
        page.set_default_timeout(PATIENCE_MS)
        allowed = (own, f"blob:{own}", "data:")
        page.on("request", lambda request: request.url.startswith(allowed) or faults.append(request.url))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.expose_function("fault", lambda text: faults.append(text))
        page.add_init_script("addEventListener('securitypolicyviolation', e => fault(e.violatedDirective))")
        page.goto(address)
        return page

    yield open_page
    for page in pages:
        assert page.evaluate("window.ran") is None
        assert page.locator("main img, main b, main script, svg a").count() == 0
        page.close()
    assert faults == []


def table(rows=500, *, numeric=False):
    random = np.random.default_rng(0)
    size, kind = random.normal(size=rows), random.choice(["<i>u</i>", "v"], rows)
    value = 2 * size + (kind == "v") + random.normal(scale=0.3, size=rows)
    target = value if numeric else np.where(value > 1.5, LABELS[1], LABELS[0])
    return pd.DataFrame({SIZE: size, KIND: kind, "noise": random.normal(size=rows), TARGET: target})


def choose(page, content, name="rows.csv"):
    content = content if isinstance(content, bytes) else content.to_csv(index=False).encode()
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": content})


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, name)
    return download.value


def drawn(page, title):
    chart = page.get_by_role("img", name=title, exact=True)
    expect(chart.locator(".trace, .hm").first).to_be_attached()
    return chart


def texts(chart, selector):
    return chart.locator(selector).all_text_contents()


def hover_text(page, chart, selector, x=0.5, y=0.5):
    chart.scroll_into_view_if_needed()
    box = chart.locator(selector).first.bounding_box()
    page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
    return chart.locator(".hovertext").text_content()


def check_markup_is_text_in_the_report(page):
    confusion, importances = drawn(page, "Confusion matrix"), drawn(page, "Feature importances")
    assert sorted(texts(confusion, ".xtick")) == sorted(texts(confusion, ".ytick")) == sorted(LABELS)
    first = texts(confusion, ".ytick")[0]
    assert hover_text(page, confusion, ".hm image", 0.2, 0.2).startswith(f"True: {first}Predicted: {first}")
    assert texts(importances, ".ytick")[:2] == [SIZE, KIND]
    assert hover_text(page, importances, ".point").startswith(f"{SIZE}: ")
    expect(page.get_by_role("cell", name=SIZE)).to_be_visible()


def test_a_dropped_file_becomes_a_report_a_prediction_and_downloads(server, visit, tmp_path):
    page, rows = visit(server.url + "/"), table()
    dropped = page.evaluate_handle(
        "text => { const it = new DataTransfer(); it.items.add(new File([text], '<b>f.csv')); return it }",
        rows.to_csv(index=False),
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.get_by_role("heading", level=1)).to_have_text("<b>f.csv")
    expect(page.locator("td.name")).to_have_text(list(rows))
    expect(page.get_by_role("row", name=KIND)).to_contain_text("<i>u</i>")
    expect(page.get_by_label("Target", exact=True)).to_have_value(TARGET)
    page.get_by_label("Use noise").uncheck()
    page.get_by_label("Model name").fill("dropped")
    press(page, "Train")

    expect(page.get_by_role("heading", level=1)).to_have_text("dropped@1")
    check_markup_is_text_in_the_report(page)
    report = server.http.get("/models/dropped/report").json()
    assert list(report["importances"]) == [SIZE, KIND]
    expect(page.locator(".tiles")).to_contain_text(f"{report['summary']['validation']['estimate']:.1%}")
    downloaded(page, "Download the model").save_as(tmp_path / "model")
    downloaded(page, "Save the report").save_as(tmp_path / "report.html")
    check_markup_is_text_in_the_report(visit((tmp_path / "report.html").as_uri(), offline=True))

    follow(page, "Try a prediction")
    for size, label in (("2.125", LABELS[1]), ("-2", LABELS[0])):
        page.get_by_label(SIZE).fill(size)
        page.get_by_label(SIZE).press("Enter")
        expect(page.locator(".verdict")).to_have_text(label)
    assert texts(drawn(page, "Probabilities"), ".ytick") == LABELS
    assert texts(drawn(page, "Why"), ".ytick") == [SIZE, KIND]
    page.get_by_label(SIZE).fill("<b>big")
    press(page, "Predict")
    expect(page.get_by_role("alert")).to_contain_text("<b>big")

    follow(page, "Score a file")
    choose(page, rows)
    scored = pd.read_csv(downloaded(page, "Download CSV").path())
    assert list(scored["prediction"]) == list(load(tmp_path / "model").predict(rows))
    assert f"probability_{LABELS[0]}" in scored


@pytest.mark.parametrize("scenario", CHARTS)
def test_each_scenario_trains_draws_its_charts_and_predicts(server, visit, scenario):
    page = visit(server.url + "/")
    choose(page, table(numeric=scenario in ("regression", "quantile", "expectile")))
    page.get_by_label("Scenario").select_option(scenario)
    expect(page.get_by_label("Target", exact=True)).to_be_visible(
        visible=scenario not in ("one_class", "clustering")
    )
    expect(page.get_by_label("levels")).to_be_visible(visible=scenario in ("quantile", "expectile"))
    if scenario == "quantile":
        page.get_by_label("levels").fill("0.2, 0.5, 0.8")
    press(page, "Train")
    for title in CHARTS[scenario]:
        drawn(page, title)
    follow(page, "Try a prediction")
    press(page, "Predict")
    drawn(page, "Why")
    if scenario == "quantile":
        expect(page.locator(".halves dt")).to_have_text(["20%", "50%", "80%"])


def test_sparse_rows_train_and_a_libsvm_model_is_imported(server, visit, libsvm_model):
    page = visit(server.url + "/")
    lines = [f"{row % 2} {1 + row % 2}:1 {3 + row}:0.5\n" for row in range(80)]
    choose(page, "".join(lines).encode(), "rows.svm")
    press(page, "Train")
    drawn(page, "Confusion matrix")
    follow(page, "Try a prediction")
    page.get_by_label("Features").fill("2:1")
    press(page, "Predict")
    expect(page.locator(".verdict")).to_have_text("1")

    follow(page, "Models")
    expect(page.get_by_role("heading", name="Import a model")).to_be_visible()
    choose(page, libsvm_model)
    expect(page.get_by_role("row", name="imported")).to_contain_text("LIBSVM")
    follow(page, "Try a prediction")
    page.get_by_label("Features").fill("2:3")
    press(page, "Predict")
    expect(page.locator(".verdict")).to_have_text("-1")


def test_an_ambiguous_file_shows_the_servers_reason_and_is_read_with_options(server, visit):
    content = b"a;y\n" + b"".join(b"%d,%03d;x\n" % (1 + row % 9, 101 + row) for row in range(40))
    reason = server.http.post("/datasets", content=content).json()["detail"]
    page = visit(server.url + "/")
    choose(page, content)
    expect(page.get_by_role("alert")).to_have_text(reason)
    page.get_by_label("decimal").select_option(",")
    press(page, "Send the file again")
    expect(page.locator(".facts")).to_contain_text("DelimitersemicolonDecimal markcomma")
    expect(page.get_by_role("row", name="Use a")).to_contain_text("number")

    page.get_by_text("Read it another way").click()
    expect(page.get_by_label("decimal")).to_have_value(",")
    press(page, "Set a column's type")
    page.get_by_label("Column", exact=True).fill("a")
    page.get_by_label("holds").select_option("category")
    press(page, "Send the file again")
    expect(page.get_by_role("row", name="Use a")).to_contain_text("category")
    press(page, "Train")  # on a target of one class
    expect(page.get_by_role("alert")).to_contain_text("'y'")


def test_a_running_job_is_watched_cancelled_and_deleted_with_the_keyboard(server, visit):
    job = server.start_long_job(name="watched")
    try:
        page = visit(server.url + "/#/jobs")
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
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Jobs")
    assert server.http.get(f"/jobs/{job['id']}").status_code == 404


def test_with_a_key_the_page_is_open_and_asks_for_it(start_server, visit):
    keyed = start_server(CELLSVM_API_KEY=KEY)
    page, addresses = visit(keyed.url + "/"), []
    page.on("request", lambda request: addresses.append(request.url))
    page.get_by_label("API key").fill("wrong")
    press(page, "Continue")
    expect(page.get_by_role("alert")).to_contain_text("missing or wrong")
    page.get_by_label("API key").fill(KEY)
    press(page, "Continue")
    choose(page, table(100))
    press(page, "Train")
    drawn(page, "Confusion matrix")
    assert load(downloaded(page, "Download the model").path()).report_.summary.rows == 100
    assert any("/events" in address for address in addresses)
    assert not any(KEY in address for address in addresses)
    press(page, "Forget the key")
    expect(page.get_by_label("API key")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("alert")).to_contain_text("missing or wrong")


def test_every_screen_fits_a_dark_phone(server, visit):
    job = server.train(table(100), target=TARGET, name="n" * 64)
    page = visit(server.url + "/", viewport={"width": 360, "height": 700}, color_scheme="dark")
    model = f"models/{job['model']}"
    screens = ["datasets", f"datasets/{job['dataset']}", "jobs", f"jobs/{job['id']}", "models", "nothing"]
    for screen in [*screens, f"{model}/predict", f"{model}/score", "models/gone", model]:
        before = page.locator("h1").element_handle()
        page.goto(f"{server.url}/#/{screen}")
        before.wait_for_element_state("hidden")
        assert page.get_by_role("alert").count() == (screen in ("nothing", "models/gone"))
        assert page.evaluate("document.documentElement.scrollWidth") == 360, screen
    tick = drawn(page, "Confusion matrix").locator(".xtick text").first
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(tick).to_have_css("fill", "rgb(156, 165, 185)")
    page.emulate_media(color_scheme="light")
    expect(tick).to_have_css("fill", "rgb(89, 97, 117)")


def test_docs_load_from_this_origin_and_call_a_route(server, visit):
    page = visit(server.url + "/docs")
    page.locator(".opblock-summary-path", has_text="/healthz").click()
    press(page, "Try it out")
    press(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text("alive")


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

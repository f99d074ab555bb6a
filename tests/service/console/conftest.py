"""A real browser for the console's tests. Every test also checks its pages' conduct."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE_MS = 60_000


class Tab:
    """Playwright's page, with the things that a user does on it."""

    def __init__(self, page):
        self._page = page
        self.heading, self.alert = page.get_by_role("heading", level=1), page.get_by_role("alert")
        self.dialog = page.get_by_role("dialog")

    def __getattr__(self, name):
        return getattr(self._page, name)

    def field(self, label):
        return self.get_by_label(label, exact=True).and_(self.locator(":not([inert] *)"))

    def button(self, name):
        return self.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def follow(self, name):
        self._arrive(self.get_by_role("link", name=name, exact=True).first.click)

    def goto(self, address):
        self._arrive(lambda: self._page.goto(address))

    def go_back(self):
        self._arrive(self._page.go_back)

    def _arrive(self, leave):
        """The screen that was left stays in sight until the next is ready, and must not be taken for it."""
        left = self.locator("main:not([inert]) h1").element_handle()
        leave()
        left.wait_for_element_state("hidden")

    def choose(self, content, name="rows.csv"):
        content = content if isinstance(content, bytes) else content.to_csv(index=False).encode()
        file = {"name": name, "mimeType": "", "buffer": content}
        self.locator("main:not([inert]) input[type=file]").set_input_files(file)

    def downloaded(self, name):
        with self.expect_download() as download:
            self.press(name)
        return download.value

    def drawn(self, title):
        chart = self.get_by_role("img", name=title, exact=True)
        expect(chart.locator(".trace, .hm").first).to_be_attached()
        return chart

    def hold(self, pattern):
        """Delays the requests that match, as a slow network would. Each waits in the list returned."""
        held = []
        self.route(re.compile(pattern), lambda route: held.append(route))
        return held

    def until(self, condition):
        for _ in range(PATIENCE_MS // 20):
            if condition():
                return
            self.wait_for_timeout(20)
        raise AssertionError("the condition never came true")


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        pytest.skip("There is no chromium on PATH. Install it, or name a browser in the variable CHROMIUM.")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def visit(browser, server):
    """Opens an address. Afterwards nothing may have left its origin, broken its policy, thrown or run."""
    pages, faults = [], []

    def open_page(address, **options):
        address = server.url + address if address.startswith("/") else address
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
        assert faults == []  # or a script that does not load would cost each test its patience
        return Tab(page)

    yield open_page
    for page in pages:
        assert page.evaluate("window.ran") is None
        assert page.locator("main img, main b, main script, svg a").count() == 0
        page.close()
    assert faults == []

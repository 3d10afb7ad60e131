import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a page, which must then fetch nothing and raise no error."""
    page, trouble = browser.new_page(offline=True), []
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))

    def visit(path):
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert trouble == []

"""A real browser, for the tests of every page."""

import shutil

import pytest


@pytest.fixture(scope="session")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs Chromium on PATH")
    with sync_api.sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A new tab with its own storage. The test fails if a script on it throws."""
    context, thrown = browser.new_context(viewport={"width": 1200, "height": 900}), []
    context.set_default_timeout(10_000)
    tab = context.new_page()
    tab.on("pageerror", lambda error: thrown.append(str(error)))
    yield tab
    context.close()
    assert not thrown

"""A real browser, for the tests of every page, and the option that makes a skip a failure."""

import shutil

import pytest


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")


def pytest_sessionfinish(session):
    if session.config.getoption("--no-skips") and session.config.pluginmanager.get_plugin("terminalreporter").stats.get(
        "skipped"
    ):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BNM_CACHE", str(tmp_path_factory.mktemp("vectors")))
        yield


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

import os
import shutil

import pytest

from tests.browser.lab import Lab, chromium, serve


@pytest.fixture(scope="session")
def chromium_path():
    names = ("chromium", "chromium-browser", "google-chrome")
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    reason = "the browser tests need Chromium on PATH"
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def lab_server(chromium_path, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("jupyter")) as server:
        yield server


# Not for the session: Playwright keeps an event loop running, which other tests would trip over.
@pytest.fixture(scope="module")
def browser(chromium_path):
    with chromium(chromium_path) as launched:
        yield launched


@pytest.fixture
def lab(lab_server, browser, tmp_path):
    page = Lab(lab_server, browser)
    yield page
    page.page.screenshot(path=tmp_path / "last.png")  # to look at after a failure
    page.close()

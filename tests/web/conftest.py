import os
import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = shutil.which("chromium") or shutil.which("google-chrome")
    if not path and not os.environ.get("CI"):
        pytest.skip("no chromium on the PATH")
    # Nothing but loopback resolves, so that neither a page nor the browser itself can call out.
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu", "--disable-quic"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=offline)


@pytest.fixture
def page(browser):
    """A tab in which no script may fail and nothing may be blocked or fetched from outside."""
    tab, faults = browser.new_page(), []
    tab.set_default_timeout(120_000)
    tab.on("pageerror", faults.append)
    tab.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    inside = ("http://127.0.0.1:", "file:", "data:")
    tab.on("request", lambda request: request.url.startswith(inside) or faults.append(request.url))
    yield tab
    tab.close()
    assert not faults

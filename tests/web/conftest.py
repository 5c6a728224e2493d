import os
import shutil
import threading
from contextlib import ExitStack

import pytest

from groundmem.web.inspector import Inspector
from groundmem.web.server import InspectorServer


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


@pytest.fixture
def serve():
    """Serves an open store from this process, and returns its address."""
    with ExitStack() as stack:

        def start(memory):
            server = stack.enter_context(InspectorServer(Inspector(memory, "robot.mem"), 0))
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
            stack.callback(server.shutdown)
            return server.url

        yield start


@pytest.fixture
def search(page):
    """Types in the search box, and returns the titles of the rows that are found."""

    def find(text):
        page.get_by_role("searchbox").fill(text)
        with page.expect_navigation():
            page.get_by_role("button", name="Search").click()
        return page.locator("a.lesson").all_inner_texts()

    return find

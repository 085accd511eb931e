"""A connection that is lost after an answer has begun is reported like one that never opened."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from tests.dashboard.samples import observations, watched_pump
from tests.dashboard.visitor import Visitor

UNREACHABLE = "The service does not answer"


class HalfAnswer(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.send_header("Content-Length", "1000")
        self.end_headers()
        self.wfile.write(b'{"name": ')

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def cutting(user, pattern):
    """Requests that match get their headers and the start of a body."""
    user.expected.add("net")
    with ThreadingHTTPServer(("127.0.0.1", 0), HalfAnswer) as mock:
        threading.Thread(target=mock.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{mock.server_port}/"
        try:
            with user.page.route(pattern, lambda route: route.continue_(url=url)):
                yield
        finally:
            mock.shutdown()


def test_a_refresh_that_is_cut_off_is_tried_again(user):
    watched_pump(user.server)
    problem = user.page.locator("main").get_by_role("alert")
    with cutting(user, "**/v1/monitors/pump"):
        user.open("monitors/pump")
        expect(problem).to_contain_text(UNREACHABLE)
    user.page.evaluate("dispatchEvent(new Event('datachange'))")
    expect(user.stat("State")).to_have_text("Normal")
    expect(problem).to_be_hidden()


def test_a_download_that_is_cut_off_can_be_asked_for_again(user, tmp_path):
    user.server.call("POST", "models/parts/observations", observations())
    file = tmp_path / "new.csv"
    file.write_text("signal,noise,hum\n12,0.5,0.1\n")
    user.open("models/parts")
    with user.page.expect_file_chooser() as chooser:
        user.press("Predict a file")
    chooser.value.set_files(file)
    expect(user.dialog.locator("tbody tr")).to_have_count(1)
    with cutting(user, "**/predictions?format=csv"):
        user.submit("Download")
        expect(user.dialog.get_by_role("alert")).to_contain_text(UNREACHABLE)
    with user.page.expect_download() as download:
        user.submit("Download")
    assert len(download.value.path().read_text().splitlines()) == 2


def test_a_chart_library_that_is_cut_off_is_loaded_again(context, server):
    watched_pump(server)
    with Visitor(context, server) as user:
        problem = user.page.locator("main").get_by_role("alert")
        with cutting(user, "**/plotly.min.js"):
            user.open("monitors/pump")
            expect(problem).to_contain_text("The chart library did not load")
        user.page.evaluate("dispatchEvent(new Event('datachange'))")
        expect(user.page.locator(".brush .js-line").first).to_be_attached()
        expect(problem).to_be_hidden()

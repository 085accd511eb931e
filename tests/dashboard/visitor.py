"""A browser tab, driven as a person would drive it."""

import re
from urllib.parse import urlsplit

from tests.servers import wait_until

PATIENCE_MS = 60_000
TIDY = """() => {
  localStorage.clear();
  document.querySelector("#toast").replaceChildren();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
}"""
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
REFUSAL = re.compile(r"Failed to load resource: (?:.* status of (\d+)|(net)::)")


class Visitor:
    """Fails on leaving if the page logged an error, raised an alert, or called another host.

    A browser logs each refused request, so a test adds the statuses that it provokes to `expected`,
    or "net" for a lost connection.
    """

    def __init__(self, context, server):
        self.server, self.expected, self.faults = server, set(), []
        self.page = context.new_page()
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.on("console", self._check_message)
        self.page.on("request", self._check_request)
        self._pending = set()
        self.page.on("request", lambda request: self._pending.add(request))
        for ending in ("requestfinished", "requestfailed"):
            self.page.on(ending, lambda request: self._pending.discard(request))
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("dialog", lambda alert: self.faults.append(alert.message) or alert.dismiss())
        self.dialog = self.page.get_by_role("dialog")
        self.toast = self.page.locator("#toast")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.close()
        assert not self.faults, self.faults

    def leave(self):
        """Make way for the next test, on a page that asks nothing of the service."""
        self.open("nowhere")
        self.page.get_by_text("There is no such page").wait_for()
        self.page.evaluate(TIDY)
        wait_until(lambda: self.page.evaluate("1") and not self._pending, "the last requests")
        faults, self.faults, self.expected = self.faults, [], set()
        assert not faults, faults

    def _check_message(self, message):
        refusal = REFUSAL.match(message.text)
        provoked = refusal and (refusal[1] or refusal[2]) in map(str, self.expected)
        if message.type == "error" and not provoked:
            self.faults.append(f"{message.text} at {message.location['url']}")

    def _check_request(self, request):
        local = request.url.startswith(f"{self.server.url}/")
        if not local and urlsplit(request.url).scheme not in ("data", "blob"):
            self.faults.append(f"a request to {request.url}")

    def open(self, place=""):
        self.page.goto(f"{self.server.url}/#/{place}")

    def settle(self):
        """Wait for a refresh to end. Until then cards grow, and move what a pixel points at."""

        def is_still():
            self.page.evaluate(PAINTED)
            return all(request.url.endswith("/events") for request in self._pending)

        wait_until(lambda: is_still() and is_still(), "the page to settle")

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def stat(self, title):
        term = self.page.get_by_text(title, exact=True)
        return self.page.locator(".stat").filter(has=term).locator(".value")

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def press(self, name, within=None):
        self.button(name, within).click()

    def submit(self, action, **fields):
        """Fill in the open dialog, and confirm it."""
        for label, text in fields.items():
            self.dialog.get_by_label(label, exact=True).fill(text)
        self.press(action, self.dialog)

    def drop(self, *files, on=None):
        """Drop files from the disk on the page or a card, through the browser's own events."""
        self.settle()
        at = {"x": 200, "y": 200}
        if on:
            on.scroll_into_view_if_needed()
            box = on.bounding_box()
            at = {"x": box["x"] + 30, "y": box["y"] + box["height"] / 2}
        session = self.page.context.new_cdp_session(self.page)
        data = {"items": [], "files": list(map(str, files)), "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": step, "data": data, **at})
        session.detach()

    def on_timeline(self, share):
        """The pixel at a share of the monitor's window of time."""
        self.page.locator(".brush .js-line").first.wait_for(state="attached")
        self.settle()
        self.page.locator(".brush").hover()
        box = self.page.locator(".track").bounding_box()
        return box["x"] + share * box["width"], box["y"] + box["height"] / 2

    def drag(self, start, end):
        origin, target = self.on_timeline(start), self.on_timeline(end)
        self.page.mouse.move(*origin)
        self.page.mouse.down()
        self.page.mouse.move(*target, steps=3)
        self.page.mouse.up()

    def select(self, start, end):
        """Type a range of time above the monitor's chart."""
        for name, time in (("From", start), ("To", end)):
            self.page.get_by_label(name, exact=True).fill(time)

    def shapes(self):
        """The bands, rings and shaded stretches on the monitor's chart."""
        return self.page.locator(".brush .chart").evaluate("chart => chart.layout?.shapes ?? []")

    def traces(self, title):
        """What a card's charts draw."""
        charts = self.card(title).locator(".chart")
        return charts.evaluate_all("charts => charts.flatMap((chart) => chart.data ?? [])")

    def rows(self, title, table=0):
        """The text of a table's cells."""
        lines = self.card(title).locator("table").nth(table).locator("tbody tr")
        return lines.evaluate_all(
            "lines => lines.map((line) => [...line.cells].map((cell) => cell.textContent))"
        )

    def overflows(self):
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")

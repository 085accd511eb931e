"""One monitor over HTTP, with times counted in rows a minute apart."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import takewhile

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from tests.servers import wait_until
from tests.service.conftest import ModelClient

EPOCH = 1_700_000_040
TAGS = list("abcdef")


def at(row):
    return EPOCH + 60 * row


def iso(row):
    return datetime.fromtimestamp(at(row), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def span(first, last):
    return {"start": iso(first), "end": iso(last)}


class MonitorClient(ModelClient):
    """Each call checks the status of its answer. A refusal gives its `detail`."""

    def __init__(self, http, name=None):
        super().__init__(http, name)
        self.url = f"/v1/monitors/{self.name}"
        self.next_row = 0

    def send(self, rows, first=None, tags=TAGS, **options):
        """Send rows from the minute `first`, by default after all that were sent."""
        first = self.next_row if first is None else first
        self.next_row = max(self.next_row, first + len(rows))
        body = {
            "columns": tags,
            "rows": np.where(np.isnan(rows), None, rows).tolist(),
            "times": [at(first + row) for row in range(len(rows))],
        }
        return self("POST", "/readings", body, **options)

    def set_baseline(self, first, last, **options):
        return self("PUT", "/baseline", {"ranges": [span(first, last)]}, **options)

    def label(self, first, last, label):
        return self("POST", "/labels", span(first, last) | {"label": label}, 201)

    def mark(self, first, last):
        return self("POST", "/labels", span(first, last) | {"normal": True}, 201)

    def rescore(self, **body):
        """Rescore, and give the monitor's state when that is over."""
        self("POST", "/rescore", body, 202)
        return self.rescored()

    def rescored(self):
        wait_until(lambda: not self("GET")["rescoring"], "the rescore", 120)
        return self("GET")

    def events_so_far(self, after):
        """The kinds and data of all but verdicts after an id. It shelves to mark their end."""
        self("POST", "/shelve", {"until": 2**32, "reason": "the end"})
        with self.events(after, verdicts=False) as events:
            pairs = ((kind, data) for _, kind, data in events)
            return list(takewhile(lambda pair: pair[1].get("reason") != "the end", pairs))

    def last_event_id(self):
        with self.http.stream("GET", f"{self.url}/events") as reply:
            return next(line[4:] for line in reply.iter_lines() if line.startswith("id: "))

    def readings(self, **query):
        return self("GET", "/readings", params=query)["readings"]

    def alarms(self, **query):
        return self("GET", "/alarms", params=query)["alarms"]

    def gauges(self):
        """This monitor's samples, by the end of their names or by their state."""
        return {
            sample.labels.get("state", sample.name.removeprefix("nearwise_monitor_")): sample.value
            for family in text_string_to_metric_families(self.http.get("/metrics").text)
            for sample in family.samples
            if sample.labels.get("monitor") == self.name
        }

    @contextmanager
    def events(self, last_id=None, **query):
        """An iterator of (id, kind, data)."""
        headers = {} if last_id is None else {"Last-Event-ID": last_id}
        with self.http.stream("GET", f"{self.url}/events", params=query, headers=headers) as reply:
            assert reply.headers["content-type"].startswith("text/event-stream")
            yield _parse(reply.iter_lines())


def _parse(lines):
    fields = {}
    for line in lines:
        name, _, fields[name] = line.partition(": ")
        if not line and "data" in fields:
            yield fields["id"], fields["event"], json.loads(fields.pop("data"))

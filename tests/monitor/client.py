"""One monitor over HTTP, with times counted in rows a minute apart."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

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

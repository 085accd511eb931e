"""Small made-up data: a pump for monitors, and three clusters for models."""

import csv
from datetime import UTC, datetime

import numpy as np

TAGS = ["flow", "pressure", "current", "speed"]
START = datetime(2025, 3, 1, tzinfo=UTC).timestamp()
MISLABELLED = "row-90"


def moment(minute):
    return datetime.fromtimestamp(START + 60 * minute, UTC)


def typed(minute):
    return f"{moment(minute):%Y-%m-%d %H:%M}"


def minute_of(time):
    return (datetime.fromisoformat(time).timestamp() - START) / 60


def readings(start, end, biased=None, tags=TAGS):
    """A reading each minute. The tags move together, except for the one that is `biased`."""
    rng = np.random.default_rng(start)
    values = 10 + rng.normal(size=(end - start, 1)) + 0.1 * rng.normal(size=(end - start, 4))
    values += [2 * (tag == biased) for tag in tags]
    times = [moment(minute).isoformat() for minute in range(start, end)]
    return {"columns": tags, "rows": values.round(3).tolist(), "times": times}


def watched_pump(server, tags=TAGS):
    """Minutes 0 to 1,000, with a baseline and three alarms: on tags 0, 1 and 0 again."""
    server.call("PUT", "monitors/pump", {"false_alarm_rate": 0.001, "open_after": 8})
    server.call("POST", "monitors/pump/readings", readings(0, 400, tags=tags))
    normal = {"start": moment(0).isoformat(), "end": moment(399).isoformat()}
    server.call("PUT", "monitors/pump/baseline", {"ranges": [normal]})
    for start, tag in ((400, tags[0]), (600, tags[1]), (800, tags[0])):
        server.call("POST", "monitors/pump/readings", readings(start, start + 60, tag, tags))
        server.call("POST", "monitors/pump/readings", readings(start + 60, start + 200, None, tags))


def observations(labels=("a", "b", "c"), features=("signal", "noise", "hum")):
    """Only the first feature tells the labels apart. One row has the wrong label."""
    values = np.random.default_rng(0).normal(size=(150, 3))
    values[:, 0] += 12 * (np.arange(150) % 3)
    ids = [f"row-{place}" for place in range(150)]
    given = [labels[(place + (id == MISLABELLED)) % 3] for place, id in enumerate(ids)]
    return {"columns": features, "rows": values.round(3).tolist(), "labels": given, "ids": ids}


def save(path, *tables):
    """Write readings or observations as CSV."""
    extras = [name for name in ("times", "labels", "ids") if name in tables[0]]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*(name[:-1] for name in extras), *tables[0]["columns"]])
        for table in tables:
            for *cells, row in zip(*(table[name] for name in extras), table["rows"], strict=True):
                writer.writerow([*cells, *row])
    return path

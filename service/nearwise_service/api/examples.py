"""An example of each answer in the OpenAPI document, by the name of its type."""

from typing import Any

from nearwise_service.api.models.schemas import ROW
from nearwise_service.api.monitors.schemas import DEFAULTS, END, START, VALUES

SCORES = {"learned": 0.94, "euclidean": 0.88, "last_label": 0.14, "rows": 500}
STORED = {"id": "pump-7/0001", "features": ROW, "label": "normal", "meta": None}
WRITTEN = {"new": 1, "repeated": 0, "replaced": 0, "pushed_out": 0, "skipped": 0}
HARD = STORED | {"weight": 2.5, "disagreement": 0.8, "suggest": "leak"}
MODEL = {"name": "pumps", "seen": 2310, "stored": 2310, "version": 97, "accuracy": SCORES}

RANGE: dict[str, Any] = {"start": START, "end": END}
BAND = {"value": 15.0, "low": 14.2, "high": 15.7}
TAGS = [
    {"tag": "flow", "value": 12.1, "expected": 14.9, "share": 0.81, "time": START, "usual": BAND}
]
NAMED = {"limit": 17.2, "severity": 4.1, "fault": "stuck valve"}
EXPLAINED = {"candidates": [{"label": "stuck valve", "share": 0.9}], "tags": TAGS}
JUDGED = {"state": "alarm", "score": 31.5, **NAMED, "alarm": 1}
VERDICT = {"time": START, **JUDGED, **EXPLAINED, "missing": [], "frozen": [], "shelved": False}
ALARM = {"id": 1, **RANGE, "reason": "recovered", "peak": 34.4, "peak_time": START, **NAMED}
ALARM |= {**EXPLAINED, "follows": None, "acknowledged": True, "superseded": False, "shelved": False}
ALARM |= {"label": "stuck valve", "normal": False, "label_id": 1}
OPEN_ALARM = ALARM | {"end": None, "reason": None}
LABEL = {"id": 1, "label": "stuck valve", "normal": False, **RANGE, "rows": 91, "alarm": 1}
LABEL |= {"warnings": []}
FITTED = {"id": 1, "ranges": [RANGE], "limit": 17.2, "readings": 1440, "rows": 1440}
BASELINE: dict[str, Any] = FITTED | {"lags": 2, "tags": ["flow"], "drifting": [], "constant": []}
BASELINE |= {"ignored": [], "bands": {"flow": BAND}, "sensitivity": {"flow": 0.6}, "warnings": []}
BASELINE |= {"modes": [{"rows": 1440, "bands": {"flow": BAND}}], "excursions": []}
MONITOR = {"name": "pump", "state": "alarm", "seen": 5000, "last_time": START, "version": 2}
MONITOR |= {"severity": 4.1, "shelved": None, "awaiting_reading": False}

ANSWERS: dict[str, Any] = {
    "ModelBrief": MODEL | {"algorithm": "ldml"},
    "ModelState": (
        MODEL
        | {"config": {"algorithm": "ldml", "memory": 8192}, "features": list(ROW)}
        | {"labels": {"normal": 2100, "leak": 210}, "undo": None, "warnings": []}
        | {"categories": {}, "accuracy": SCORES | {"margin": 0.02, "verdict": "better"}}
    ),
    "Learned": {"version": 97, "warnings": []},
    "Accepted": WRITTEN | {"accepted": 1, "ids": ["pump-7/0001"], "version": 97, "warnings": []},
    "Preview": (
        WRITTEN
        | {"exists": True, "rows": 1, "absent": [], "sample": [STORED], "findings": []}
        | {"columns": [{"name": "flow", "role": "feature", "known": True}], "warnings": []}
    ),
    "Changed": {"changed": 1, "version": 97},
    "Removed": {"deleted": 1, "ids": ["pump-7/0001"], "version": 97},
    "StoredObservation": STORED,
    "HardObservation": HARD,
    "Hardest": {"observations": [HARD], "version": 97},
    "Distance": {"distance": 0.42, "shares": {"flow": 0.9, "pressure": 0.1}, "version": 97},
    "Neighbors": {
        "neighbors": [{"id": "7", "label": "leak", "distance": 0.1, "meta": None}],
        "version": 97,
    },
    "Prediction": {"label": "leak", "probabilities": {"leak": 0.8, "normal": 0.2}, "version": 97},
    "PredictedFile": (
        {"columns": ["line", "flow", "prediction", "probability", "nearest", "distance"]}
        | {"rows": [[2, 0.4, "leak", 0.8, "7", 0.1]], "warnings": [], "version": 97}
    ),
    "Embedding": {"vector": [0.31, -0.08], "version": 97},
    "PublishedMetric": (
        {"features": list(ROW), "mean": [4.0, 1.1], "gain": [0.9, 12.5], "version": 97}
        | {"projection": [[0.6, 0.1], [0.1, 0.3]], "basis": None, "identity": 0.0}
        | {"levels": [None, None]}
    ),
    "AccuracyHistory": {"history": [SCORES | {"seen": 2048}]},
    "Importance": {"importance": {"flow": 0.7, "pressure": 0.3}, "version": 97},
    "Map": (
        {"ids": ["7"], "labels": ["leak"], "learned": [[0.3, -0.1]], "euclidean": [[1.2, 0.4]]}
        | {"version": 97}
    ),
    "Verdict": VERDICT,
    "Alarm": ALARM,
    "AlarmReport": (
        RANGE
        | {"alarms": 1, "unacknowledged": 0, "time_in_alarm": 0.1, "alarms_per_day": 16.0}
        | {"chattering": [], "stale": [], "tags": [{"tag": "flow", "alarms": 1}]}
    ),
    "AlarmPage": {"alarms": [ALARM], "next": None},
    "BaselineList": {"baselines": [FITTED | {"time": END, "current": True}]},
    "Baseline": BASELINE,
    "FittedBaseline": BASELINE | {"judged": 0},
    "Label": LABEL,
    "LabelList": {"labels": [LABEL]},
    "MonitorList": {"monitors": [MONITOR]},
    "MonitorState": (
        MONITOR
        | {"config": DEFAULTS, "tags": list(VALUES), "last": VERDICT, "first_time": START}
        | {"period": 60.0, "baseline": BASELINE, "alarm": OPEN_ALARM}
        | {"labels": {"stuck valve": 91}, "warnings": []}
        | {"stale": ["labels"], "rescoring": None}
    ),
    "Intake": (
        {"accepted": 1, "repeated": 0, "merged": 0, "late": 0, "conflicts": 0}
        | {"verdicts": [VERDICT], "alarms": [OPEN_ALARM], "warnings": []}
    ),
    "ReadingPage": {
        "readings": [{"time": START, "values": VALUES, **JUDGED}],
        "next": None,
        "thinned": False,
    },
    "Deleted": {"deleted": 120},
    "SimilarEpisodes": {
        "episodes": [{"kind": "label", "id": 1, "label": "leak", **RANGE, "distance": 0.21}]
    },
}

"""The steps from a monitor's older states to the present one.

Version 1 fitted baselines by a method that missed standing faults, and version 2 could still hold
such a fit. It is dropped here, so that the baseline is fitted again from its rows when it opens.
The filters and the open alarm go with it, since they were measured against that fit.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from nearwise.migrations import Format, Header, State
from nearwise.snapshot import Arrays


class _Fit(Protocol):
    """What a position is checked against: a `Baseline`."""

    @property
    def limit(self) -> float: ...
    @property
    def lags(self) -> int: ...
    @property
    def watched(self) -> tuple[object, ...]: ...


def _position_to_2(fields: Header, arrays: Arrays) -> State:
    """Add the running condition's count. The filters were always those of a dropped fit."""
    return fields | {"wait": 0}, {}


def _position_to_3(fields: Header, arrays: Arrays) -> State:
    """Add the offsets, at zero. An alarm that was open is a sudden one, announced at its start."""
    new = {name: fields[name] for name in ("last", "intervals", "wait")}
    new |= {"unheard": 0, "counts": {"opened": fields["opened"]}, "filled": "filters" in arrays}
    if not new["filled"]:
        return new, arrays
    rows, alarmed = fields["recent"]
    new["counts"] |= {"run": fields["run"], "rows": rows, "alarmed": alarmed}
    new |= {"leeway": 1.0, "discounted": False, "sudden": None, "escalation": None, "drift": None}
    tags = len(arrays["causes"])
    added = {"offsets": np.zeros((2, tags)), "levels": np.zeros(4), "shift": np.zeros(tags)}
    new["chatter"] = [0, 0]
    added["chatter"] = np.zeros((tags, 4))
    added["told"] = np.zeros(tags)
    if (alarm := fields["candidate"]) is not None:
        added["levels"][0] = arrays["filters"][0] / alarm["limit"]
        added["evidence.sudden"] = worst_readings(arrays["evidence"])
        new["sudden"] = alarm | {"farthest": fields["farthest"], "latest": None}
        if alarm["id"] == fields["opened"]:
            new["sudden"] |= {"notices": 1, "notice": "alarm", "noticed": alarm["start"]}
            new["escalation"] = dict.fromkeys(("announced", "level", "size"), alarm["severity"])
        else:
            new["sudden"] |= {"notices": 0, "notice": None, "noticed": None}
    return new, arrays | added


def worst_readings(table: NDArray[Any]) -> NDArray[Any]:
    """An alarm's evidence, from version 2's: shares, excess, the lowest and the highest reading."""
    worst = np.where(table[:, 1:2] > 0, table[:, 8:14], table[:, 2:8])
    return np.column_stack([table[:, 0], np.abs(worst[:, 0] - worst[:, 1]), worst])


POSITION_FORMAT = Format("monitor's position", "version", [_position_to_2, _position_to_3])


def upgraded_position(fields: Header, arrays: Arrays, baseline: _Fit | None) -> State:
    """Return a position that was stored apart from its monitor, for `ProcessMonitor.resume`.

    An older one keeps its filters and its alarm only if they can be of this `baseline`.
    """
    if fields.get("version") == 2 and not _is_under(fields, arrays, baseline):
        arrays = {}
    return POSITION_FORMAT.upgrade(fields, arrays)


def _is_under(fields: Header, arrays: Arrays, baseline: _Fit | None) -> bool:
    if baseline is None or "filters" not in arrays:
        return False
    size = 3 + len(baseline.watched) * (baseline.lags + 9)
    alarm = fields["candidate"]
    return len(arrays["filters"]) == size and (alarm is None or alarm["limit"] == baseline.limit)


def _to_2(header: Header, arrays: Arrays) -> State:
    """Give the kept rows their numbers for times, and say which method made the fit."""
    names = [f"episode.{episode['id']}" for episode in header["episodes"]]
    if "normal" in header:
        names.append("normal")
        header = header | {"baseline": header["baseline"] | {"version": 1}}
    times = {f"{name}.times": np.arange(len(arrays[name]), dtype=float) for name in names}
    return header, arrays | times


def _to_3(header: Header, arrays: Arrays) -> State:
    """Make the baseline a state of its own, and part the marks from the episodes."""
    position = header["position"]
    settings = {"running": None, "inputs": []} | header["settings"]
    examples = [each | {"before": None} for each in header["episodes"]]
    baseline = None
    if "normal" in header:
        fit = header["baseline"]
        if fit["version"] == 1:
            position, _ = upgraded_position(position, {}, None)
        baseline = {
            "version": 3,
            "settings": settings,
            "normal": header["normal"],
            "fit": None if fit["version"] == 1 else fit | {"mode_rows": fit["modes"], "inputs": []},
        }
    return header | {
        "settings": settings,
        "position": position,
        "baseline": baseline,
        "accepted": [],
        "episodes": [each for each in examples if each["label"] is not None],
        "marks": [each for each in examples if each["label"] is None],
    }, arrays


def _never_alone(header: Header, arrays: Arrays) -> State:
    """Before version 3, a baseline was stored only as a part of its monitor."""
    return header, arrays


MONITOR_FORMAT = Format("monitor", "monitor_version", [_to_2, _to_3])
BASELINE_FORMAT = Format("baseline", "version", [_never_alone, _never_alone])
SIGNATURE_FORMAT = Format("signature", "version", [])
LIBRARY_FORMAT = Format("fault library", "version", [])

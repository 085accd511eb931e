"""A monitor as a snapshot's header and arrays, and back. What comes back is checked before use."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from nearwise._inputs.features import LARGEST, Block, as_block
from nearwise._inputs.keys import from_json
from nearwise.errors import NewerFormatError, SnapshotError
from nearwise.learners import OnlineLDML
from nearwise.monitor.baseline import Baseline, Reference
from nearwise.monitor.faults import Episode
from nearwise.monitor.gaussian import Floats, Gaussian
from nearwise.monitor.novelty import Profile
from nearwise.monitor.recording import Recording
from nearwise.monitor.settings import BOUNDS, Settings
from nearwise.monitor.watch import Judge, Watch
from nearwise.snapshot import Arrays

KIND = "ProcessMonitor"
VERSION = 1
TAG_LISTS = ("tags", "drifting", "constant", "ignored")
TAG_ARRAYS = ("mean", "scale", "longest_repeats", "lowest", "highest")
# Beyond anything that standardised values give, and too small to overflow with them.
MODEST = 1e15
LARGEST_MEAN = 100

Header = dict[str, Any]


def state(
    watch: Watch, normal: Recording | None, episodes: Mapping[int, Episode], last_episode: int
) -> tuple[Header, Arrays]:
    position, arrays = watch.position()

    def keep(name: str, recording: Recording) -> Header:
        arrays[name] = recording.values
        return {"tags": recording.tags, "breaks": recording.breaks}

    settings = watch.settings
    header = {
        "kind": KIND,
        "monitor_version": VERSION,
        "settings": settings.to_dict() | {"treatments": list(settings.treatments.items())},
        "position": position,
        "last_episode": last_episode,
        "episodes": [
            {"id": id, "label": episode.label} | keep(f"episode.{id}", episode.recording)
            for id, episode in episodes.items()
        ],
    }
    if normal is not None and watch.judge is not None:
        header["normal"] = keep("normal", normal)
        header |= _judge_state(watch.judge, arrays)
    return header, arrays


def parts(
    header: Header, arrays: Arrays
) -> tuple[Watch, Recording | None, dict[int, Episode], int]:
    """Undo `state`."""
    if header["monitor_version"] > VERSION:
        raise NewerFormatError("A newer nearwise saved this monitor. Upgrade to open it.")
    treatments = {from_json(tag): how for tag, how in header["settings"]["treatments"]}
    watch = Watch(Settings(**header["settings"] | {"treatments": treatments}))
    episodes = {
        int(saved["id"]): Episode(
            from_json(saved["label"]), _recording(saved, arrays[f"episode.{saved['id']}"])
        )
        for saved in header["episodes"]
    }
    last_episode = int(header["last_episode"])
    _require(last_episode >= max(episodes, default=0), "episode ids")
    normal = None
    if "normal" in header:
        normal = _recording(header["normal"], arrays["normal"])
        watch.appoint(_judge(header, arrays, watch.settings))
    watch.resume(header["position"], arrays)
    _require(watch.is_sound(), "stream")
    return watch, normal, episodes, last_episode


def _judge_state(judge: Judge, arrays: Arrays) -> Header:
    """What is fitted is saved too, so that no later processor or version decides it anew."""
    reference = judge.reference
    baseline = asdict(judge.baseline) | {"typical": reference.typical}
    for name in ("differenced", *TAG_ARRAYS):
        arrays[f"baseline.{name}"] = getattr(reference, name)
    arrays["baseline.center"] = reference.gaussian.center
    arrays["baseline.precision"] = reference.gaussian.precision
    learner, learner_arrays = judge.library.learner.to_state()
    arrays.update({f"learner.{name}": array for name, array in learner_arrays.items()})
    for place, profile in enumerate(judge.library.profiles.values()):
        arrays[f"profile.{place}"] = profile.moments
    return {"baseline": baseline, "learner": learner, "profiles": list(judge.library.profiles)}


def _judge(header: Header, arrays: Arrays, settings: Settings) -> Judge:
    judge = Judge(_reference(header["baseline"], arrays), settings, ())
    nested = {
        name.removeprefix("learner."): array
        for name, array in arrays.items()
        if name.startswith("learner.")
    }
    library, shape = judge.library, (3, 2 * len(judge.baseline.tags))
    library.learner = OnlineLDML.from_state(header["learner"], nested)
    for place, label in enumerate(header["profiles"]):
        count, total, _ = moments = _floats(arrays, f"profile.{place}", shape, MODEST)
        _require(bool((abs(total) <= LARGEST_MEAN * count).all()), "fault profiles")
        _require(bool((count == count.round()).all()), "fault profiles")
        library.profiles[from_json(label)] = Profile(moments)
    labels, features = set(library.learner.labels), set(library.learner.features)
    _require(labels <= set(library.profiles) - {None}, "fault labels")
    _require(sum(library.learner.labels.values()) == library.learner.stored, "fault labels")
    _require(bool(labels) == bool(library.profiles), "fault labels")
    _require(features <= set(range(len(judge.baseline.tags))), "fault features")
    return judge


def _reference(saved: Header, arrays: Arrays) -> Reference:
    baseline = Baseline(
        limit=float(saved["limit"]),
        rows=int(saved["rows"]),
        lags=int(saved["lags"]),
        warnings=tuple(map(str, saved["warnings"])),
        **{name: tuple(map(from_json, saved[name])) for name in TAG_LISTS},
    )
    tags, lags = len(baseline.tags), baseline.lags
    _require(0 < tags == len(set(baseline.tags)) and 0 <= lags <= BOUNDS["lags"][2], "tags")
    width = tags * (lags + 1)
    precision = _floats(arrays, "baseline.precision", (width, width), MODEST)
    reference = Reference(
        baseline,
        float(saved["typical"]),
        Gaussian(_floats(arrays, "baseline.center", (width,), MODEST), precision),
        _floats(arrays, "baseline.differenced", (tags,), 1) != 0,
        **{name: _floats(arrays, f"baseline.{name}", (tags,), 2 * LARGEST) for name in TAG_ARRAYS},
    )
    _require(0 < baseline.limit < LARGEST and 0 <= reference.typical < LARGEST, "limit")
    _require(bool((reference.scale > 0).all()), "scales")
    _require(np.array_equal(precision, precision.T), "precision")
    np.linalg.cholesky(precision)  # Raises a ValueError unless it is positive definite.
    return reference


def _recording(saved: Header, values: Floats) -> Recording:
    block = as_block(Block(tuple(map(from_json, saved["tags"])), values))
    breaks = tuple(map(int, saved["breaks"]))
    _require(list(breaks) == sorted(set(breaks) & set(range(1, len(values)))), "stretches")
    return Recording(block.names, block.values, breaks)


def _floats(arrays: Arrays, name: str, shape: tuple[int, ...], most: float) -> Floats:
    values = np.array(arrays[name], dtype=float, order="C")
    _require(values.shape == shape and bool((abs(values) <= most).all()), name)
    return values


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise SnapshotError(f"This monitor's snapshot is damaged, in its {what}.")

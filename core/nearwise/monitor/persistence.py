"""A monitor as a snapshot's header and arrays, and back. What comes back is checked before use.

The fitted baseline is saved, so that no later processor or version decides it anew. The regions of
marks and the fault library follow from it and from the episodes, and are made again.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from nearwise.data.bounds import LARGEST
from nearwise.data.features import NamedMatrix, as_matrix
from nearwise.data.keys import from_json
from nearwise.errors import NewerFormatError, SnapshotError
from nearwise.learner import OnlineLDML
from nearwise.monitor import alarms
from nearwise.monitor.alarms import Alarm, Annunciator, Evidence
from nearwise.monitor.baseline import Band, Baseline, Excursion, Mode, NormalModel, Region, bands_of
from nearwise.monitor.clock import Clock
from nearwise.monitor.detector import Detector
from nearwise.monitor.faults import Episode, FaultLibrary
from nearwise.monitor.gaussian import Floats, Gaussian
from nearwise.monitor.recording import Recording
from nearwise.monitor.settings import Settings
from nearwise.monitor.version1 import Profile, VotingLibrary
from nearwise.snapshot import Arrays

KIND = "ProcessMonitor"
VERSION = 2
TAG_LISTS = ("tags", "drifting", "constant", "ignored")
TAG_ARRAYS = ("mean", "scale", "longest_repeats", "lowest", "highest", "finest_steps")
ALARM_NUMBERS = ("start", "limit", "peak", "peak_time", "severity")
# Beyond anything that standardised values give, and too small to overflow with them.
MODEST = 1e15
FINITE = 1e300
LARGEST_MEAN = 100

Header = dict[str, Any]


class Taught(NamedTuple):
    """All of a monitor but its position in the stream."""

    normal: Recording | None
    model: NormalModel | None
    settings: Settings
    episodes: dict[int, Episode]
    library: FaultLibrary | VotingLibrary | None


def dump(taught: Taught, last_episode: int, stream: tuple[Header, Arrays]) -> tuple[Header, Arrays]:
    position, arrays = stream

    def keep(name: str, recording: Recording) -> Header:
        arrays[name], arrays[f"{name}.times"] = recording.values, recording.times
        return {"tags": recording.tags, "breaks": recording.breaks}

    settings = taught.settings
    header = {
        "kind": KIND,
        "monitor_version": VERSION,
        "settings": settings.to_dict() | {"treatments": list(settings.treatments.items())},
        "position": position,
        "last_episode": last_episode,
        "episodes": [
            {"id": id, "label": episode.label} | keep(f"episode.{id}", episode.recording)
            for id, episode in taught.episodes.items()
        ],
    }
    if taught.normal is not None and taught.model is not None:
        header["normal"] = keep("normal", taught.normal)
        header["baseline"] = _dump_model(taught.model, arrays)
    if isinstance(library := taught.library, VotingLibrary):
        header["learner"], nested = library.learner.to_state()
        header["profiles"] = list(library.profiles)
        arrays.update({f"learner.{name}": array for name, array in nested.items()})
        arrays.update({f"profile.{i}": p.moments for i, p in enumerate(library.profiles.values())})
    return header, arrays


def load(header: Header, arrays: Arrays) -> tuple[Taught, int]:
    """Undo `dump`, but for the position."""
    if (version := header["monitor_version"]) > VERSION:
        raise NewerFormatError("A newer nearwise saved this monitor. Upgrade to open it.")

    def recording(name: str, saved: Header) -> Recording:
        table = as_matrix(NamedMatrix(tuple(map(from_json, saved["tags"])), arrays[name]))
        rows, breaks = len(table.values), tuple(map(int, saved["breaks"]))
        _require(list(breaks) == sorted(set(breaks) & set(range(1, rows))), "stretches")
        if version == 1:
            return Recording(table.names, table.values, breaks, np.arange(rows, dtype=float))
        return Recording(
            table.names, table.values, breaks, _floats(arrays, f"{name}.times", (rows,), FINITE)
        )

    given = dict(header["settings"])
    given["treatments"] = {from_json(tag): how for tag, how in given["treatments"]}
    if given.get("running"):
        given["running"] = given["running"] | {"tag": from_json(given["running"]["tag"])}
    settings = Settings(**given)
    episodes = {
        int(saved["id"]): Episode(
            from_json(saved["label"]), recording(f"episode.{saved['id']}", saved)
        )
        for saved in header["episodes"]
    }
    last_episode = int(header["last_episode"])
    _require(last_episode >= max(episodes, default=0), "episode ids")
    normal = model = library = None
    if "normal" in header:
        normal, saved = recording("normal", header["normal"]), header["baseline"]
        if version == 1:
            saved, arrays = _upgraded(saved, arrays, normal)
        model = _load_model(saved, arrays)
        if model.baseline.version == 1:
            library = _load_voting_library(header, arrays, VotingLibrary(model, settings, ()))
    return Taught(normal, model, settings, episodes, library), last_episode


def dump_stream(
    clock: Clock, annunciator: Annunciator, detector: Detector | None, wait: int
) -> tuple[Header, Arrays]:
    fields: Header = {
        "version": VERSION,
        "last": clock.last,
        "intervals": list(clock.intervals),
        "opened": annunciator.opened,
        "candidate": None,
        "run": annunciator.run,
        "farthest": annunciator.farthest,
        "recent": [annunciator.rows, annunciator.alarmed],
        "wait": wait,
    }
    if detector is None:
        return fields, {}
    arrays = {"filters": detector.state.copy(), "causes": annunciator.causes.copy()}
    if (alarm := annunciator.pending) is not None:
        arrays["evidence"] = alarm.evidence.table.copy()
        fields["candidate"] = {
            name: getattr(alarm, name) for name in ("id", "fault", *ALARM_NUMBERS)
        } | {
            "votes": list(alarm.evidence.votes.items()),
            "shares": list(alarm.evidence.shares.items()),
        }
    return fields, arrays


def load_stream(
    fields: Mapping[str, Any], arrays: Arrays, clock: Clock, detector: Detector | None
) -> tuple[Annunciator, int]:
    """Undo `dump_stream`: set the clock and the detector, and return the rest."""
    if (version := fields.get("version", 1)) > VERSION:
        raise NewerFormatError(
            "A newer nearwise wrote this monitor's position. Upgrade to read it."
        )
    clock.last = None if fields["last"] is None else float(fields["last"])
    clock.recall(map(float, fields["intervals"]))
    tags = () if detector is None else detector.model.baseline.watched
    annunciator, wait = Annunciator(tags, int(fields["opened"])), int(fields.get("wait", 0))
    annunciator.run, annunciator.farthest = int(fields["run"]), float(fields["farthest"])
    annunciator.rows, annunciator.alarmed = map(int, fields.get("recent", (0, 0)))
    counts = [annunciator.opened, annunciator.run, annunciator.rows, annunciator.alarmed, wait]
    _require_finite([clock.last or 0], [*counts, annunciator.farthest, *clock.intervals])
    if detector is not None:
        detector.resume(arrays["filters"], version)
        _require(detector.is_sound(), "stream")
        if version > 1:
            annunciator.causes = _floats(arrays, "causes", (len(tags),), FINITE)
        if (saved := fields["candidate"]) is not None:
            if version == 1:
                saved, arrays = _upgraded_alarm(saved, detector.model.baseline)
            annunciator.pending = alarm = _load_alarm(saved, arrays, tags)
            _require(alarm.id - annunciator.opened in (0, 1), "stream")
    return annunciator, wait


def _load_alarm(saved: Header, arrays: Arrays, tags: tuple[Any, ...]) -> Alarm:
    evidence = Evidence(
        tags,
        _floats(arrays, "evidence", (len(tags), alarms.COLUMNS), FINITE),
        {from_json(label): int(count) for label, count in saved["votes"]},
        {from_json(label): float(share) for label, share in saved["shares"]},
    )
    numbers = {name: float(saved[name]) for name in ALARM_NUMBERS}
    _require_finite(numbers.values(), [*evidence.votes.values(), *evidence.shares.values()])
    fault = from_json(saved["fault"])
    return Alarm(int(saved["id"]), end=None, fault=fault, reason=None, evidence=evidence, **numbers)


def _upgraded_alarm(saved: Header, baseline: Baseline) -> tuple[Header, Arrays]:
    """Version 1 kept one worst reading a tag, without its time."""
    table = np.zeros((len(baseline.tags), alarms.COLUMNS))
    for name, *worst in saved["blame"]:
        tag = from_json(name)
        line = alarms.version1_line(worst, saved["peak_time"], baseline.bands[tag])
        table[baseline.tags.index(tag)] = line
    return saved | {"severity": saved["peak"] / saved["limit"], "shares": []}, {"evidence": table}


def _dump_model(model: NormalModel, arrays: Arrays) -> Header:
    baseline = model.baseline
    for name in ("differenced", *TAG_ARRAYS):
        arrays[f"baseline.{name}"] = getattr(model, name)
    arrays["baseline.center"] = np.array([region.gaussian.center for region in model.regions])
    arrays["baseline.precision"] = np.array([region.gaussian.precision for region in model.regions])
    overall = [baseline.bands[tag] for tag in baseline.watched]
    arrays["baseline.bands"] = np.array([overall, *(region.bands for region in model.regions)])
    plain = ("limit", "rows", "lags", "warnings", "excursions", "version", *TAG_LISTS)
    return {name: getattr(baseline, name) for name in plain} | {
        "typical": model.typical,
        "sensitivity": list(baseline.sensitivity.items()),
        "modes": [mode.rows for mode in baseline.modes],
    }


def _upgraded(saved: Header, arrays: Arrays, normal: Recording) -> tuple[Header, Arrays]:
    """Version 1 had one Gaussian, and no bands."""
    tags = [from_json(tag) for tag in saved["tags"]]
    levels = np.concatenate(normal.stretches(tags))
    in_range = (arrays["baseline.lowest"] <= levels) & (levels <= arrays["baseline.highest"])
    bands = bands_of(np.where(in_range, levels, np.nan))
    return saved | {"version": 1, "sensitivity": [], "excursions": [], "modes": []}, arrays | {
        "baseline.center": arrays["baseline.center"][None],
        "baseline.precision": arrays["baseline.precision"][None],
        "baseline.bands": np.array([bands, bands]),
        "baseline.finest_steps": np.ones(len(tags)),
    }


def _load_model(saved: Header, arrays: Arrays) -> NormalModel:
    lists = {name: tuple(map(from_json, saved[name])) for name in TAG_LISTS}
    version, lags, sizes = saved["version"], int(saved["lags"]), list(map(int, saved["modes"]))
    _require(type(version) is int and version in (1, 2), "method")
    watched = lists["tags"] + lists["constant"] * (version > 1)
    tags, modes = len(watched), max(len(sizes), 1)
    _require(bool(lists["tags"]) and tags == len(set(watched)) and lags >= 0, "tags")
    width = tags * (lags + 1)
    centers = _floats(arrays, "baseline.center", (modes, width), MODEST)
    precisions = _floats(arrays, "baseline.precision", (modes, width, width), MODEST)
    _require(np.array_equal(precisions, precisions.transpose(0, 2, 1)), "precision")
    np.linalg.cholesky(precisions - np.eye(width) / MODEST)  # A ValueError unless definite.
    overall, *by_mode = (
        dict(zip(watched, map(Band._make, table), strict=True))
        for table in _floats(arrays, "baseline.bands", (modes + 1, tags, 3), LARGEST).tolist()
    )
    baseline = Baseline(
        limit=float(saved["limit"]),
        rows=int(saved["rows"]),
        lags=lags,
        warnings=tuple(map(str, saved["warnings"])),
        sensitivity={
            from_json(tag): None if shift is None else float(shift)
            for tag, shift in saved["sensitivity"]
        },
        excursions=tuple(
            Excursion(float(start), float(end), int(rows), tuple(map(from_json, its_tags)))
            for start, end, rows, its_tags in saved["excursions"]
        ),
        modes=tuple(map(Mode, sizes, by_mode)),
        bands=overall,
        version=version,
        **lists,
    )
    model = NormalModel(
        baseline,
        float(saved["typical"]),
        tuple(
            Region(Gaussian(center, precision), tuple(bands.values()))
            for center, precision, bands in zip(centers, precisions, by_mode, strict=True)
        ),
        modes,
        _floats(arrays, "baseline.differenced", (tags,), 1) != 0,
        **{
            name: _floats(arrays, f"baseline.{name}", (tags,), 100 * LARGEST) for name in TAG_ARRAYS
        },
    )
    _require(0 < baseline.limit < LARGEST and 0 <= model.typical < LARGEST, "limit")
    _require(bool((model.scale > 0).all() and (model.finest_steps > 0).all()), "scales")
    _require(bool((model.lowest <= model.highest).all()), "ranges")
    times = [time for excursion in baseline.excursions for time in excursion[:2]]
    _require_finite(times, [shift or 0 for shift in baseline.sensitivity.values()])
    return model


def _load_voting_library(header: Header, arrays: Arrays, library: VotingLibrary) -> VotingLibrary:
    nested = {
        name.removeprefix("learner."): array
        for name, array in arrays.items()
        if name.startswith("learner.")
    }
    tags = len(header["baseline"]["tags"])
    learner = library.learner = OnlineLDML.from_state(header["learner"], nested)
    for place, label in enumerate(header["profiles"]):
        count, total, _ = moments = _floats(arrays, f"profile.{place}", (3, 2 * tags), MODEST)
        _require(bool((abs(total) <= LARGEST_MEAN * count).all()), "fault profiles")
        _require(bool((count == count.round()).all()), "fault profiles")
        library.profiles[from_json(label)] = Profile(moments)
    _require(set(learner.labels) <= set(library.profiles) - {None}, "fault labels")
    _require(sum(learner.labels.values()) == learner.stored, "fault labels")
    _require(bool(learner.labels) == bool(library.profiles), "fault labels")
    _require(set(learner.features) <= set(range(tags)), "fault features")
    return library


def _floats(arrays: Arrays, name: str, shape: tuple[int, ...], most: float) -> Floats:
    values = np.array(arrays[name], dtype=float, order="C")
    _require(values.shape == shape and bool((abs(values) <= most).all()), name)
    return values


def _require_finite(signed: Iterable[float], unsigned: Iterable[float]) -> None:
    _require(all(abs(number) < FINITE for number in signed), "numbers")
    _require(all(0 <= number < FINITE for number in unsigned), "numbers")


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise SnapshotError(f"This monitor's snapshot is damaged, in its {what}.")

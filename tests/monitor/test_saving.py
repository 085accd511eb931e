import copy
import io
import json
import zipfile

import numpy as np
import pytest

from nearwise import ProcessMonitor, load, snapshot
from nearwise.errors import InputError, SnapshotError
from tests.core.streams import reloaded, saved
from tests.monitor.rig import biased, eventful, fitted, normal

ROWS, TIMES = eventful()
ODD_VALUES = [None, -1, 1e308, float("nan"), "x", [[1]], 10**30]


def taught():
    monitor = fitted(rows=300, treatments={5: "difference"}, memory=64)
    monitor.add_episode(biased(40, 1, seed=8), ("bias", 1))
    monitor.add_episode(biased(40, 4, seed=9), 4)
    return monitor


@pytest.fixture(scope="module")
def alarmed():
    monitor = taught()
    assert monitor.observe_many(ROWS[:65], TIMES[:65])[-1].alarm
    return saved(monitor)


@pytest.mark.parametrize("cut", [0, 42, 53, 71, 105, 125, 145, 190])
@pytest.mark.parametrize("renew", [reloaded, copy.deepcopy])
def test_saving_at_any_row_changes_no_later_verdict(cut, renew):
    whole, resumed = taught(), taught()
    expected = whole.observe_many(ROWS, TIMES)
    resumed.observe_many(ROWS[:cut], TIMES[:cut])
    resumed = renew(resumed)
    assert resumed.observe_many(ROWS[cut:], TIMES[cut:]) == expected[cut:]
    for monitor in (whole, resumed):
        monitor.add_episode(biased(40, 2), "later")
    assert saved(resumed) == saved(whole)


def test_a_monitor_without_a_baseline_keeps_its_episodes(tmp_path):
    monitor = ProcessMonitor(0.02)
    monitor.add_episode(biased(40, 1), "bias")
    monitor.save(tmp_path / "pump.nearwise")
    loaded = load(tmp_path / "pump.nearwise")
    loaded.fit_baseline(normal(300))
    assert (loaded.settings, loaded.faults) == (monitor.settings, ("bias",))


def test_the_state_does_not_grow_with_the_stream():
    monitor = taught()
    monitor.observe_many(ROWS)
    early = len(saved(monitor))
    for _ in range(10):
        monitor.observe_many(ROWS)
    assert len(saved(monitor)) < early + 100


def forged(header, arrays):
    """A snapshot with a header that `pack` would refuse to write."""
    file = io.BytesIO(snapshot.pack({}, arrays))
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(out := io.BytesIO(), "w") as target:
        wrapped = json.loads(source.read(snapshot.HEADER)) | {"content": header}
        for name in source.namelist():
            target.writestr(
                name, json.dumps(wrapped) if name == snapshot.HEADER else source.read(name)
            )
    return io.BytesIO(out.getvalue())


def is_refused(header, arrays):
    """Whatever is not refused must work: give finite scores, learn, and save again."""
    try:
        monitor = load(forged(header, arrays))
    except SnapshotError:
        return True
    for verdict in monitor.observe_many(ROWS[65:68]):
        assert np.isfinite(verdict.score or 0)
    try:
        monitor.add_episode(ROWS[60:66], "more")
    except InputError:
        assert set(monitor.baseline.tags) != set(range(6))
    saved(monitor)
    return False


def places(node):
    """Each container and key of a header. Two entries stand for a list."""
    for key in list(node) if isinstance(node, dict) else range(len(node))[:2]:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_an_odd_value_anywhere_in_the_header_is_refused_or_harmless(alarmed):
    header, arrays = snapshot.unpack(alarmed)
    assert not is_refused(header, arrays)
    outcomes = []
    for node, key in places(header):
        original = node[key]
        for node[key] in ODD_VALUES:
            outcomes.append(is_refused(header, arrays))
        node[key] = original
    assert np.mean(outcomes) > 0.6


def test_an_odd_array_is_refused_or_harmless(alarmed):
    header, arrays = snapshot.unpack(alarmed)
    for name, array in arrays.items():
        assert is_refused(header, {key: arrays[key] for key in arrays if key != name}), name
        for odd in (array[..., :-1], np.stack([array, array]), np.full(array.shape, np.inf)):
            assert is_refused(header, arrays | {name: odd}), name
        for value in (np.nan, 0, -1, 1e-320, 1e14, 1e149, 1e308):
            is_refused(header, arrays | {name: np.full(array.shape, value)})


def test_damaged_bytes_are_refused(alarmed):
    flipped = bytearray(alarmed)
    flipped[len(alarmed) // 2] ^= 1
    for data in (b"", alarmed[:-30], alarmed[100:], bytes(flipped)):
        with pytest.raises(SnapshotError):
            load(io.BytesIO(data))


def test_a_newer_format_asks_for_an_upgrade(alarmed):
    header, arrays = snapshot.unpack(alarmed)
    with pytest.raises(SnapshotError, match="Upgrade"):
        load(forged(header | {"monitor_version": 4}, arrays))

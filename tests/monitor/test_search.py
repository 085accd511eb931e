"""Searching a history, in the library and over HTTP."""

import re
from itertools import combinations

import numpy as np
import pytest

from nearwise import ProcessMonitor
from nearwise.data.features import NamedMatrix
from nearwise.errors import InputError
from nearwise.monitor import Archive
from nearwise.monitor.faults import archive, likeness
from nearwise.monitor.faults.outline import Cells
from nearwise.monitor.faults.relations import Relations
from nearwise_service.monitors import trends
from tests.monitor.client import TAGS, MonitorClient, at, iso, span
from tests.pages import blocks

TIME = np.linspace(0, 1, 120)
SHAPES = {
    "start-up": 8 * (1 - np.exp(-6 * TIME)) + 3 * np.exp(-(((TIME - 0.2) / 0.05) ** 2)),
    "ramp up": 8 * TIME,
    "ramp down": 8 - 8 * TIME,
    "small ramp": 3 * TIME,
    "slow swing": 4 * np.sin(4 * np.pi * TIME),
    "fast swing": 4 * np.sin(40 * np.pi * TIME),
    "step": 8.0 * (TIME > 0.5),
}
STARTS = {name: (300 + 401 * i, 3333 + 377 * i) for i, name in enumerate(SHAPES)}


def history(seed=0):
    """Each shape comes twice in the second tag."""
    rows = 10 + np.random.default_rng(seed).normal(0, 0.5, (6000, 6))
    for name, shape in SHAPES.items():
        for start in STARTS[name]:
            rows[start : start + 120, 1] += shape
    return rows


def test_merged_cells_have_the_moments_of_their_readings():
    values = np.random.default_rng(0).normal(1e6, 2, (96, 3))
    values[16:32, 2] = np.nan
    cells = Cells.of_readings(np.arange(96), values).merged(6).merged(2)
    assert (cells.first.tolist(), cells.last.tolist()) == ([0, 48], [47, 95])
    runs = values.reshape(2, 48, 3)
    np.testing.assert_allclose(cells.moments[:, 0], np.nanmean(runs, axis=1))
    np.testing.assert_allclose(cells.moments[:, 1], np.nanstd(runs, axis=1))
    steps = np.sqrt((np.diff(values[47:], axis=0) ** 2).mean(axis=0))
    np.testing.assert_allclose(cells.moments[1, 2], steps)


def test_unlikeness_follows_its_formula():
    values = np.random.default_rng(0).normal(size=(81, 2)).cumsum(axis=0)
    ruler = likeness.Ruler(np.arange(0, 41, 5), np.zeros(2))
    profiles = ruler.profiles(Cells.of_readings(np.arange(81), values), np.array([1, 41]))
    found, _ = likeness.unlikeness(profiles[0], profiles, np.zeros_like(profiles[0]))
    runs = values[1:].reshape(2, 40, 2)
    (m, n), (v, w) = runs.mean(axis=1), runs.var(axis=1)
    r, s = (np.diff(runs, axis=1) ** 2).mean(axis=1)
    a, b = runs.reshape(2, 8, 5, 2).mean(axis=2) - [[m], [n]]
    level = (m - n) ** 2 / ((m - n) ** 2 + v + w + m**2 / 4)
    shape = (np.linalg.norm(a, axis=0) * np.linalg.norm(b, axis=0) - (a * b).sum(axis=0)) / 8
    sizes = ((v - w) / (v + w)) ** 2 + ((r - s) / (r + s)) ** 2
    expected = [[0, 0], level + sizes + shape / np.sqrt(v * w) / 2]
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("spoilt", ["clean", "holes", "uneven"])
@pytest.mark.parametrize("few_readings", [0, 50_000])
def test_each_shape_finds_its_repeat(name, spoilt, few_readings, monkeypatch):
    monkeypatch.setattr("nearwise.monitor.faults.search.FEW_READINGS", few_readings)
    rng = np.random.default_rng(1)
    rows, times = history(), np.arange(6000.0)
    if spoilt == "holes":
        rows[rng.random(rows.shape) < 0.2] = np.nan
        rows[3000:, 4] = np.nan
    if spoilt == "uneven":
        kept = rng.random(6000) < np.where(times < 3000, 0.9, 0.5)
        rows, times = rows[kept], (times + rng.uniform(0, 0.9, 6000))[kept]
    asked, repeat = STARTS[name]
    found = Archive(rows, times).search(asked, asked + 119, 1)
    assert found.matches[0].start == pytest.approx(repeat, abs=30 if name == "fast swing" else 15)
    assert max(found.weights, key=found.weights.get) == 1
    assert sum(found.weights.values()) == pytest.approx(1)


@pytest.mark.parametrize("length", [2, 9, 50, 700])
def test_an_exact_repeat_comes_first_and_no_matches_overlap(length, monkeypatch):
    monkeypatch.setattr(archive, "BATCH_ROWS", 512)
    rows = np.random.default_rng(0).normal(size=(9000, 3)).cumsum(axis=0)
    rows[5100 : 5100 + length] = rows[1000 : 1000 + length]
    matches = Archive(rows).search(1000, 999 + length, 6).matches
    assert matches[0].start == pytest.approx(5100, abs=length / 100)
    assert [match.distance for match in matches] == sorted(match.distance for match in matches)
    spans = [(1000, 999 + length), *((match.start, match.end) for match in matches)]
    assert len(spans) == 7
    assert all(a[1] < b[0] for a, b in combinations(sorted(spans), 2))


def test_a_gap_costs_nothing_and_no_match_lies_across_it():
    times = np.arange(6000.0) + 1e9 * (np.arange(6000) >= STARTS["step"][1] + 50)
    asked = STARTS["step"][0]
    matches = Archive(history(), times).search(asked, asked + 119, 20).matches
    assert len(matches) == 20
    assert all(30 <= match.end - match.start <= 119 for match in matches)


def test_taught_faults_decide_between_two_unusual_tags():
    rows = np.random.default_rng(0).normal(size=(6000, 6))
    rows[2000:2100, [0, 1]] += [4, 9]
    rows[3000:3100, 0] += 4
    rows[4000:4100, 1] += 9
    monitor = ProcessMonitor()
    monitor.fit_baseline(rows[:1000])
    monitor.add_episode(rows[1000:1100] + 5 * np.eye(6)[0], "leak")

    def first(**options):
        return round(Archive(rows).search(2000, 2099, 1, **options).matches[0].start, -2)

    assert (first(), first(faults=monitor.fault_library), first(tags=[0])) == (4000, 3000, 3000)


def test_a_like_unit_at_other_levels_and_with_other_columns_is_searched():
    asked, repeat = STARTS["ramp up"]
    home = Archive(NamedMatrix(tuple("abcdef"), history()[:3000]))
    other = Archive(NamedMatrix(tuple("edcba"), history(1)[3000:, 4::-1] + 70))
    (match,) = home.search(asked, asked + 119, 1, others=[Archive([]), other]).matches
    assert (match.archive, match.start) == (2, pytest.approx(repeat - 3000, abs=5))


def test_the_manual_finds_what_it_says(capsys):
    (code,) = blocks("docs/search.md", "python")
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print.*  # (.*)", code)


def test_a_history_with_no_other_stretch_has_no_matches():
    assert Archive(history()[:100]).search(0, 99).matches == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": 5, "end": 5}, "two readings"),
        ({"start": 9, "end": 5}, "two readings"),
        ({"start": 0, "end": 9, "tags": ["flow"]}, "flow"),
        ({"start": 0, "end": 9, "tags": [0]}, "no value"),
        ({"start": 0, "end": 9, "k": 0}, "`k`"),
    ],
)
def test_a_search_that_cannot_be_made_says_why(arguments, message):
    rows = history()[:100]
    rows[:10, 0] = np.nan
    with pytest.raises(InputError, match=message):
        Archive(rows).search(**arguments)


def test_the_route_finds_repeats_in_its_outline_and_follows_deletions(monitor, monkeypatch):
    rows = history()
    monitor.send(rows[:500, :3], tags=TAGS[:3], params={"verdicts": False})
    monitor.send(rows[500:], params={"verdicts": False})
    asked, repeat = STARTS["start-up"][::-1]
    monitor.label(repeat + 10, repeat + 60, "cold start")
    decode, read = trends.severities_and_values, []

    def counted(records, tags):
        read.append(len(records))
        return decode(records, tags)

    monkeypatch.setattr(trends, "severities_and_values", counted)
    # Every search reads a few stretches closely, which would be most of so short a history.
    monkeypatch.setattr("nearwise.monitor.faults.search.ORDINARY_STRETCHES", 8)
    monkeypatch.setattr("nearwise.monitor.faults.search.SPARE_MATCHES", 0)
    monkeypatch.setattr("nearwise.monitor.faults.search.CLOSE_READINGS", 0)
    monkeypatch.setattr("nearwise.monitor.faults.search.FEW_READINGS", 0)
    body = span(asked, asked + 119) | {"k": 1, "tags": ["a", "b"]}
    answer = monitor("POST", "/search", body)
    assert sum(read) < len(rows) / 2
    (expected,) = Archive(rows).search(asked, asked + 119, 1, tags=[0, 1]).matches
    assert expected.start == pytest.approx(repeat, abs=3)
    found = {"monitor": monitor.name, "label": "cold start", **span(expected.start, expected.end)}
    assert answer["matches"] == [found | {"distance": pytest.approx(expected.distance, rel=0.2)}]
    assert answer["weights"]["b"] > 0.8

    monitor("DELETE", "/readings", params=span(repeat - 20, repeat + 140))
    (match,) = monitor("POST", "/search", body)["matches"]
    assert match["start"] > iso(repeat + 140)


def test_the_route_searches_a_fleet(http):
    assert http.put("/v1/fleets/searched", json={"treatments": {"f": "ignore"}}).status_code == 201
    asked, repeat = STARTS["slow swing"]
    for asset, first, rows in (("one", 1500, history()), ("two", 4500, history(1) + 70)):
        times = [at(row) for row in range(first, first + 1000)]
        body = {"columns": TAGS, "rows": rows[first:][:1000].tolist(), "times": times}
        http.post("/v1/fleets/searched/readings", json=body | {"asset": asset}).raise_for_status()
    one = MonitorClient(http, "searched.one")
    body = span(asked, asked + 119) | {"k": 1}
    assert one("POST", "/search", body)["matches"][0]["monitor"] == "searched.one"
    answer = one("POST", "/search", body | {"fleet": True})
    (match,) = answer["matches"]
    assert match["monitor"] == "searched.two"
    assert iso(repeat - 5) < match["start"] < iso(repeat + 5)
    assert list(answer["weights"]) == TAGS[:5]


def test_the_route_takes_an_alarm_and_names_what_is_wrong(alarmed):
    assert len(alarmed("POST", "/search", {"alarm": 1, "k": 2})["matches"]) == 2
    assert "No readings" in alarmed("POST", "/search", span(900, 999), 422)
    assert "no fleet" in alarmed("POST", "/search", span(0, 9) | {"fleet": True}, 422)
    assert "'z'" in alarmed("POST", "/search", span(0, 9) | {"tags": ["z"]}, 422)


def test_a_pattern_is_of_each_tags_regression_on_the_others():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5000, 3)) @ [[1, 1, 0], [0, 0.5, 1], [0, 0, 0.5]]
    asked = rows[:500] + np.array([0, 2, 0])
    loudness, _ = Relations([rows]).pattern(asked)
    for tag in range(3):
        others = np.column_stack([np.delete(rows, tag, axis=1), np.ones(len(rows))])
        slopes = np.linalg.lstsq(others, rows[:, tag])[0]
        noise = np.var(rows[:, tag] - others @ slopes)
        residuals = asked[:, tag] - np.delete(asked, tag, axis=1) @ slopes[:2] - slopes[2]
        expected = np.log((1 + np.mean(residuals**2) / noise) / 2)
        assert loudness[tag] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_broken_relation_is_told_from_the_same_moves_with_the_relation_whole(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(8000, 2)).repeat(2, axis=1) + rng.normal(0, 0.05, (8000, 4))
    for start in range(500, 8000, 1000):
        swing = rng.normal(0, 4, (100, 2))
        rows[start : start + 100, :2] += swing if start in (1500, 6500) else swing[:, :1]
    (match,) = Archive(rows).search(1500, 1599, 1).matches
    assert match.start == pytest.approx(6500, abs=30)

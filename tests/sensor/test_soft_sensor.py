import io
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from nearwise import SoftSensor, load, snapshot
from nearwise.errors import InputError, SnapshotError
from nearwise.sensor.model import FEWEST_SAMPLES, LabModel
from nearwise.sensor.samples import LabSample, believed
from tests.pages import blocks

ROWS, TAUGHT, EVERY = 1100, 800, 8


def plant(seed=0):
    """The lab finds the feed of 12 minutes before, and a curve of the present heat."""
    rng = np.random.default_rng(seed)
    X = lfilter([0.44], [1, -0.9], rng.normal(size=(ROWS, 3)), axis=0)
    table = pd.DataFrame(X, columns=["feed", "heat", "noise"])
    lab = 50 + 2 * np.roll(X[:, 0], 12) + 0.7 * X[:, 1] ** 2 + rng.normal(0, 0.1, ROWS)
    return table, lab, 60.0 * np.arange(ROWS)


X, LAB, TIMES = plant()


def taught(lab=LAB, table=X, times=TIMES, **settings):
    sensor = SoftSensor(**settings)
    sensor.observe_many(table[:TAUGHT], times[:TAUGHT])
    sensor.learn_many(lab[16:TAUGHT:EVERY], times[16:TAUGHT:EVERY])
    return sensor


def later(sensor, table=X):
    """The errors and the spreads of the rows after those taught."""
    found = sensor.observe_many(table[TAUGHT:], TIMES[TAUGHT:])
    values, spreads = np.array([estimate[:2] for estimate in found]).T
    return values - LAB[TAUGHT:], spreads


def size(errors):
    return np.sqrt(np.mean(errors**2)) / LAB.std()


def reloaded(sensor):
    file = io.BytesIO()
    sensor.save(file)
    return load(io.BytesIO(file.getvalue()))


def assert_as_good(sensor, clean):
    assert sensor.errors.error < 1.2 * clean.errors.error
    assert sensor.influences()[0].tag == "feed"
    copy = reloaded(sensor)
    errors, spreads = later(sensor)
    clean_errors, clean_spreads = later(clean)
    assert size(errors) < 1.3 * size(clean_errors)
    assert np.median(spreads) < 1.3 * np.median(clean_spreads)
    assert later(copy)[0].tolist() == errors.tolist()


@pytest.fixture(scope="module")
def original():
    return taught()


@pytest.fixture
def sensor(original):
    return reloaded(original)


def test_it_finds_the_tags_and_their_delays(sensor):
    errors, spreads = later(sensor)
    assert size(errors) < 0.3
    assert np.mean(abs(errors) < 2 * spreads) > 0.88
    feed, heat, noise = sensor.influences()
    assert (feed.tag, heat.tag, heat.delay) == ("feed", "heat", 0)
    assert feed.delay == pytest.approx(720, abs=60)
    assert noise.share < 0.01
    assert sensor.errors.error < 0.7 * sensor.errors.holding_error


def test_the_neighbours_are_samples_with_like_values(sensor):
    nearest = [each.neighbors[0] for each in sensor.observe_many(X[TAUGHT:], TIMES[TAUGHT:])]
    values = [near.label for near in nearest]
    assert values == [LAB[int(near.id / 60)] for near in nearest]
    assert np.corrcoef(values, LAB[TAUGHT:])[0, 1] > 0.8


@pytest.mark.parametrize("memory", [0, 0.9, 1])
def test_it_says_when_the_tags_tell_nothing(memory):
    lab = lfilter([1], [1, -memory], np.random.default_rng(1).normal(size=ROWS))
    errors = taught(lab).errors
    assert not errors.better
    if memory == 0:
        assert errors.averaging_error == pytest.approx(errors.holding_error / 2**0.5, rel=0.15)


def test_a_tag_that_repeats_the_labs_values_plays_no_part():
    filed = pd.Series(LAB)[16:TAUGHT:EVERY].reindex(X.index).ffill()
    table = X.assign(filed=filed)
    errors, _ = later(taught(table=table), table)
    assert size(errors) < 0.3


def test_first_values_at_a_detection_limit_leave_the_band_sound():
    errors, spreads = later(taught(np.where(np.arange(ROWS) < 200, 48.0, LAB)))
    assert size(errors) < 0.7
    assert np.median(spreads) < 3 * LAB.std()


def test_the_few_values_above_a_detection_limit_are_believed():
    values = np.where(np.arange(100) % 12 == 11, 1 + np.arange(100) / 100, 0.5)
    values[50] = 50
    samples = [LabSample(time, value, 0.5, 0.01) for time, value in enumerate(values)]
    assert np.flatnonzero(~believed(samples)).tolist() == [50]


def test_a_small_slip_among_the_first_values_is_found_later():
    lab = 50 + 2 * X.feed.to_numpy() + np.random.default_rng(1).normal(0, 0.05, ROWS)
    lab[40] += 2 * lab.std()
    assert [sample.time for sample in taught(lab).doubted] == [TIMES[40]]


@pytest.mark.parametrize("row", [16, 48, 400, TAUGHT - EVERY])
def test_one_mistyped_value_is_shrugged_off(sensor, row):
    lab = LAB.copy()
    lab[row] *= 10
    misled = taught(lab)
    assert TIMES[row] in [sample.time for sample in misled.doubted]
    errors, spreads = later(misled)
    assert size(errors) < 0.3
    assert np.median(spreads) < 1.5 * np.median(later(sensor)[1])


@pytest.mark.parametrize(
    ("first", "factors"),
    [(0, [10, 10]), (9, [10, 10, 10]), (50, [0.1, 0.1]), (96, [10, 10]), (90, [1000] * 5)],
)
def test_mistyped_values_in_a_row_are_shrugged_off(sensor, first, factors):
    rows = np.arange(16, TAUGHT, EVERY)[first : first + len(factors)]
    lab = LAB.copy()
    lab[rows] *= factors
    misled = taught(lab)
    assert [sample.time for sample in misled.doubted] == TIMES[rows].tolist()
    assert_as_good(misled, sensor)


@pytest.mark.parametrize(("offsets", "needed"), [([15, 15, 15], 3), ([500, 5000] * 3, 6)])
def test_far_values_are_believed_once_enough_agree(offsets, needed):
    rng = np.random.default_rng(0)
    estimates = rng.uniform(0, 10, 50 + needed)
    values = estimates + np.r_[rng.normal(0, 0.1, 50), offsets]
    lines = enumerate(zip(values, estimates, strict=True))
    samples = [LabSample(time, value, estimate, 0.1) for time, (value, estimate) in lines]
    assert believed(samples[:-1]).tolist() == [True] * 50 + [False] * (needed - 1)
    assert believed(samples).all()


def test_a_bias_that_jumps_is_followed(sensor):
    errors = []
    for row in range(TAUGHT, ROWS):
        errors.append(sensor.observe(X.iloc[row].to_dict(), TIMES[row]).value - LAB[row] - 10)
        if row % EVERY == 0:
            sensor.learn(LAB[row] + 10, TIMES[row])
    assert abs(np.mean(errors[80:])) < 1


def test_order_does_not_matter_much_and_a_correction_replaces():
    sensor = SoftSensor()
    sensor.observe_many(X[:TAUGHT], TIMES[:TAUGHT])
    rows = np.random.default_rng(0).permutation(np.arange(16, TAUGHT, EVERY))
    for row in rows:
        sensor.learn(LAB[row] + 3 * (row % 80 == 0), TIMES[row])
    sensor.learn_many(LAB[rows], TIMES[rows])
    assert [sample.value for sample in sensor.samples] == LAB[np.sort(rows)].tolist()
    assert size(later(sensor)[0]) < 0.3
    assert sensor.forget(TIMES[16])
    assert not sensor.forget(TIMES[16])
    assert len(sensor.samples) == len(rows) - 1


@pytest.mark.parametrize(
    ("first", "count", "factor"), [(70, 28, 1000), (84, 8, 0.001), (0, 98, 1000), (85, 13, 1.1)]
)
def test_corrections_repair_the_sensor(sensor, first, count, factor):
    rows = np.arange(16, TAUGHT, EVERY)[first : first + count]
    lab = LAB.copy()
    lab[rows] *= factor
    misled = taught(lab)
    misled.learn_many(LAB[rows], TIMES[rows])
    assert_as_good(misled, sensor)


@pytest.mark.parametrize(("first", "count"), [(82, 8), (88, 10), (0, 30)])
def test_removals_repair_the_sensor(first, count):
    sampled = np.arange(16, TAUGHT, EVERY)
    rows = sampled[first : first + count]
    lab = LAB.copy()
    lab[rows] *= 1000
    misled = taught(lab)
    misled.forget_many(TIMES[rows])
    clean = SoftSensor()
    clean.observe_many(X[:TAUGHT], TIMES[:TAUGHT])
    kept = np.setdiff1d(sampled, rows)
    clean.learn_many(LAB[kept], TIMES[kept])
    assert_as_good(misled, clean)


@pytest.mark.parametrize("removing", [False, True])
def test_wrong_first_values_can_be_taken_back_one_by_one(sensor, removing):
    rows = np.arange(16, TAUGHT, EVERY)[:10]
    lab = LAB.copy()
    lab[rows] *= 10
    misled = taught(lab)
    for row in rows:
        if removing:
            misled.forget(TIMES[row])
        else:
            misled.learn(LAB[row], TIMES[row])
    assert misled.errors.error < 1.2 * sensor.errors.error


def test_estimates_that_are_made_again_rest_on_earlier_samples_alone(original):
    found = []
    for last in 50, 55:
        sensor = reloaded(original)
        sensor.learn_many([LAB[720] + 3, last], TIMES[[720, TAUGHT - EVERY]])
        found.append([sample.estimate for sample in sensor.samples[FEWEST_SAMPLES:]])
    assert found[0] == found[1]
    assert found[0][-1] != original.samples[-1].estimate


def test_small_changes_and_those_to_a_doubted_value_learn_nothing_again(monkeypatch):
    lab = LAB.copy()
    lab[400] *= 10
    sensor = taught(lab)
    monkeypatch.delattr(LabModel, "_rewind")
    sensor.learn(LAB[400], TIMES[400])
    sensor.learn(LAB[480] + 0.1, TIMES[480])
    assert sensor.forget(TIMES[560])
    assert not sensor.doubted


def test_uneven_readings_with_holes_and_an_error_code():
    rng = np.random.default_rng(2)
    table = X.mask(rng.random(X.shape) < 0.1)
    table.loc[96, "feed"] = 1e29
    kept = np.flatnonzero(rng.random(TAUGHT) < 0.8)
    sensor = SoftSensor()
    sensor.observe_many(table.iloc[kept], TIMES[kept] + rng.uniform(-9, 0, len(kept)))
    sensor.learn_many(LAB[16:TAUGHT:EVERY], TIMES[16:TAUGHT:EVERY])
    assert size(later(sensor)[0]) < 0.4


@pytest.mark.parametrize("dead", [np.nan, -9999.0])
def test_the_spread_owns_up_to_a_dead_tag(sensor, dead):
    errors, spreads = later(sensor, X.assign(feed=dead))
    assert np.mean(abs(errors[20:]) < 2 * spreads[20:]) > 0.8
    assert spreads.max() < 3 * LAB.std()


def test_no_estimate_without_lab_values_or_readings(sensor):
    assert SoftSensor().observe({"feed": 1}, 0) is None
    assert sensor.observe({}, TIMES[-1]) is None


def test_a_tag_that_comes_later_is_used():
    sensor = SoftSensor()
    for start in range(0, TAUGHT, 200):
        rows = slice(start, start + 200)
        sensor.observe_many(X[rows] if start else X[rows].drop(columns="feed"), TIMES[rows])
        sensor.learn_many(LAB[rows][::EVERY], TIMES[rows][::EVERY])
    assert reloaded(sensor).influences()[0].tag == "feed"


def test_an_archive_teaches_as_the_stream_does(original):
    sensor = SoftSensor(history=16)
    sensor.learn_many(LAB[16:TAUGHT:EVERY], TIMES[16:TAUGHT:EVERY], X, TIMES)
    assert sensor.influences() == original.influences()


def test_rows_get_the_same_estimates_alone_together_and_from_an_archive(sensor, original):
    alone = [sensor.observe(X.iloc[row].to_dict(), TIMES[row]) for row in range(TAUGHT, ROWS)]
    together = reloaded(original).observe_many(X[TAUGHT:], TIMES[TAUGHT:])
    for found in together, original.estimate_many(X, TIMES, TAUGHT):
        np.testing.assert_allclose([each[:2] for each in found], [each[:2] for each in alone])


def test_the_only_samples_with_a_tag_can_be_forgotten():
    sensor = taught(table=X[["feed"]])
    sensor.observe_many(X[TAUGHT:], TIMES[TAUGHT:])
    sensor.learn_many(LAB[TAUGHT::EVERY], TIMES[TAUGHT::EVERY])
    assert sensor.forget_many(TIMES[TAUGHT:]) == len(LAB[TAUGHT::EVERY])
    assert reloaded(sensor).influences()[0].tag == "feed"
    assert SoftSensor(X.columns).tags == ("feed", "heat", "noise")


def test_a_snapshot_and_a_pickle_go_on_to_the_bit():
    first = taught()
    sensors = first, reloaded(first), pickle.loads(pickle.dumps(first))
    for each in sensors:
        each.observe_many(X[TAUGHT:1000], TIMES[TAUGHT:1000])
        each.learn_many(LAB[TAUGHT:1000:EVERY], TIMES[TAUGHT:1000:EVERY])
    assert len({snapshot.pack(*each.to_state()) for each in sensors}) == 1
    assert len({each.observe(X.iloc[1000].to_dict(), TIMES[1000]) for each in sensors}) == 1


@pytest.mark.parametrize("name", ["samples", "windows", "units", "likeness", "times", "readings"])
def test_a_damaged_snapshot_is_refused(original, name):
    header, arrays = original.to_state()
    with pytest.raises(SnapshotError):
        snapshot.restore(header, arrays | {name: arrays[name][1:]})


def test_memory_is_bounded():
    sensor, sizes = SoftSensor(history=64, memory=32), []
    for row in range(600):
        sensor.observe({"feed": X.feed[row]}, TIMES[row])
        if row % 3 == 0:
            sensor.learn(LAB[row], TIMES[row])
        sizes.append(sensor.nbytes)
    assert max(sizes[400:]) <= max(sizes[:400])
    with pytest.raises(InputError, match="older than the readings kept"):
        sensor.learn(50, TIMES[1])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda s: s.learn("<0.1", TIMES[5]), "finite number"),
        (lambda s: s.learn_many([50, 50], [TIMES[5], TIMES[-1]]), "later than every reading"),
        (lambda s: s.learn_many([50, 50], [TIMES[5]]), "times"),
        (lambda s: s.observe({"feed": 1}, TIMES[5]), "time order"),
        (lambda s: s.observe({"feed": "high"}, TIMES[-1]), "not a number"),
        (lambda s: s.observe(dict.fromkeys(range(300), 1), TIMES[-1]), "at most 256 tags"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(sensor, call, cause):
    before = snapshot.pack(*sensor.to_state())
    with pytest.raises(InputError, match=cause):
        call(sensor)
    assert snapshot.pack(*sensor.to_state()) == before


def test_equal_lab_values_and_still_tags():
    sensor = taught(np.full(ROWS, 7.0), X * 0 + 1)
    assert sensor.observe(X.iloc[0].to_dict(), TIMES[TAUGHT]).value == pytest.approx(7)
    assert sensor.influences() == []


def test_the_manual_runs():
    names = {}
    exec(blocks("docs/sensors.md", "python")[0], names)
    assert names["estimate"].value == pytest.approx(names["purity"][-1], abs=0.1)
    assert names["sensor"].influences()[0][::2] == ("reflux", 240)


@pytest.mark.parametrize("every", [4, 8, 15])
def test_the_band_holds_between_the_readings_of_a_tag_that_comes_seldom(every):
    table = X.assign(feed=X.feed.where(np.arange(ROWS) % every == 0))
    errors, spreads = later(taught(table=table), table)
    assert np.mean(abs(errors) < 2 * spreads) > 0.85
    assert np.median(spreads) < 2 * errors.std()

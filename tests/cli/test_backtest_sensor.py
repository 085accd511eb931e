import numpy as np
import pandas as pd
import pytest

from nearwise import SoftSensor
from tests.sensor.test_soft_sensor import LAB, TIMES, X

ROWS = 600
STAMPS = pd.to_datetime(1_700_000_040 + TIMES[:ROWS], unit="s")
SAMPLED = np.arange(16, ROWS, 8)
SENSOR = ["backtest", "plant.csv", "--sensor", "purity"]


def save(lab, name="plant.csv"):
    X[:ROWS].assign(time=STAMPS, purity=lab).dropna(axis=1, how="all").to_csv(name, index=False)


def sparse(values):
    return pd.Series(values[SAMPLED], SAMPLED)


def test_each_lab_value_is_judged_before_it_comes(run):
    sensor = SoftSensor()
    errors = []
    for row in range(ROWS):
        estimate = sensor.observe(X.iloc[row].to_dict(), TIMES[row])
        if row in SAMPLED and len(sensor.samples) >= 20:
            errors.append([LAB[row] - estimate.value, LAB[row] - LAB[row - 24]])
        if row - 20 in SAMPLED:
            sensor.learn(LAB[row - 20], TIMES[row - 20])
    save(sparse(LAB))
    result = run(*SENSOR, "--lab-delay", "20min", "--json").json
    expected = np.sqrt(np.mean(np.square(errors), axis=0))
    assert [result["error"], result["holding_error"]] == pytest.approx(expected, rel=1e-3)
    assert (result["tags"][0]["tag"], result["warnings"]) == ("feed", [])

    save(np.nan)
    pd.DataFrame({"Sampled": STAMPS[SAMPLED], "Purity": LAB[SAMPLED]}).to_csv(
        "lab.csv", index=False
    )
    apart = run(*SENSOR, "--lab", "lab.csv", "--lab-delay", "20", "--json").json
    assert apart["error"] == pytest.approx(result["error"])


def test_it_says_when_the_tags_tell_nothing_and_when_a_column_is_held(run):
    wandering = np.random.default_rng(1).normal(size=ROWS).cumsum()
    save(sparse(wandering).reindex(range(ROWS)).ffill())
    _, out, err = run(*SENSOR)
    assert "no better than holding" in out
    assert "only its changes count" in err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--normal", "1..100"], "either --normal"),
        (["--lab-delay", "soon"], "like 90min"),
        (["--lab-every", "5"], "It takes 40 lab values"),
    ],
)
def test_refusals(run, flags, cause):
    save(sparse(LAB))
    status, _, err = run(*SENSOR, *flags)
    assert status
    assert cause in err

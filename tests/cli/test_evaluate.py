import numpy as np
import pandas as pd
import pytest
from scipy.stats import sem
from sklearn.metrics import precision_score, r2_score, recall_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from nearwise_service.significance import margin_of
from nearwise_service.studies.evaluation import held_out_at_random, held_out_late
from tests.cli.tables import labelled, saved


def test_it_finds_the_feature_that_matters(run):
    result = run("evaluate", saved(labelled()), "-k", 5, "--json").json
    assert (result["split"], result["tested"], result["verdict"]) == ("random", 400, "better")
    assert result["accuracy"]["learned"] > 0.95 > result["accuracy"]["euclidean"]
    assert next(iter(result["importance"])) == "signal"
    assert sum(result["importance"].values()) == pytest.approx(1)


def test_it_claims_nothing_on_labels_without_a_cause(run):
    result = run("evaluate", saved(labelled().drop(columns="signal")), "--json").json
    assert result["verdict"] == "level"
    assert result["accuracy"]["learned"] < 0.45


def test_rows_with_times_are_held_out_late_and_euclidean_matches_scikit_learn(run):
    frame = labelled(1000)
    features, labels = frame.drop(columns="label"), frame.label == "ok"
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(5))
    expected = peer.fit(features[:700], labels[:700]).score(features[700:], labels[700:])
    frame = frame.assign(label=labels, time=pd.date_range("2025-01-01", periods=1000, freq="h"))
    result = run("evaluate", saved(frame.sample(frac=1, random_state=0)), "-k", 5, "--json").json
    assert (result["split"], result["tested"]) == ("time", 300)
    assert result["accuracy"]["euclidean"] == pytest.approx(expected, abs=0.007)


def test_long_runs_are_held_out_by_time_unless_told_otherwise(run):
    file = saved(labelled(200).sort_values("label"))
    result = run("evaluate", file, "--json").json
    assert result["split"] == "time by label"
    assert "--split random" in result["warnings"][-1]
    assert run("evaluate", file, "--split", "random", "--json").json["split"] == "random"


def test_it_says_when_shuffling_flatters_rows_that_are_in_time_order(run):
    """Three sensors and the target wander, each by itself, so only a near time tells anything."""
    walks = np.random.default_rng(0).normal(size=(600, 4)).cumsum(axis=0).round(2)
    frame = pd.DataFrame(walks, columns=[*"abc", "label"])
    result = run("evaluate", saved(frame), "--split", "random", "--json").json
    late = run("evaluate", "table.csv", "--split", "time", "--json").json
    assert (
        result["accuracy"]["learned"]
        > 0.8
        > 0.2
        > max(result["in_order"], late["accuracy"]["learned"])
    )
    assert "--split time" in result["warnings"][-1]
    assert "shuffling flatters" in run("evaluate", "table.csv", "--split", "random").out
    shuffled = run("evaluate", saved(frame.sample(frac=1, random_state=0)), "--json").json
    assert shuffled["in_order"] is None
    steps = frame.a.diff()
    lawful = saved(
        pd.DataFrame({"wave": np.sin(frame.index / 5), "step": steps, "label": steps > 0})
    )
    assert run("evaluate", lawful, "--json").json["in_order"] is None


def test_each_label_has_its_precision_and_recall_as_in_scikit_learn(run):
    generator = np.random.default_rng(0)
    rare = generator.random(1000) < 0.15
    x = generator.normal(2 * rare).round(6)[:, None]
    spelt = np.where(np.arange(1000) < 500, rare.astype(int).astype(str), rare.astype(str))
    file = saved(pd.DataFrame({"x": x[:, 0], "label": spelt}))
    labels = run("evaluate", file, "--split", "time", "-k", 1, "--json").json["labels"]
    called = KNeighborsClassifier(1).fit(x[:700], rare[:700]).predict(x[700:])
    assert list(labels) == ["0", "1"]
    assert labels["1"]["precision"] == pytest.approx(precision_score(rare[700:], called))
    assert labels["1"]["learned"] == pytest.approx(recall_score(rare[700:], called))


def test_held_out_rows():
    labels = np.repeat([0, 1], 10)
    assert held_out_late(labels)[1][0].tolist() == [7, 8, 9, 17, 18, 19]
    folds = held_out_at_random(labels, np.random.default_rng(0))
    assert sorted(np.concatenate(folds)) == list(range(20))
    assert all(np.bincount(labels[fold]).tolist() == [2, 2] for fold in folds)


def test_the_tables_and_a_note_on_a_column_that_gives_the_answer_away(run):
    frame = labelled(200).sort_values("label").rename(columns={"label": "State"})
    frame["run"] = pd.factorize(frame.State)[0]
    file = saved(frame, sep=";", decimal=",", encoding="cp1252")
    status, out, err = run("evaluate", file, "--label", "state")
    assert status == 0
    assert all(text in out for text in ("200 rows, 8 features, 3 labels", "Euclidean", "cassé"))
    assert "Do not trust this yet" in out
    assert "--ignore run" in err


def test_a_clock_among_the_features_is_named(run):
    frame = labelled(400).assign(age=np.arange(400) // 4 / 100)
    frame.loc[300, "age"] = 0
    (warning,) = run("evaluate", saved(frame), "--json").json["warnings"]
    assert warning.endswith("--ignore age.")


def test_a_memory_that_favours_rare_labels_is_explained(run):
    generator = np.random.default_rng(0)
    rare = generator.random(3000) < 0.15
    frame = pd.DataFrame({"x": generator.normal(rare), "label": rare}).round(3)
    result = run("evaluate", saved(frame), "--split", "time", "-k", 5, "--json").json
    accuracy, evenly = result["accuracy"], result["mean_over_labels"]
    assert accuracy["learned"] < accuracy["commonest"]
    assert evenly["learned"] > evenly["commonest"] == 0.5
    recalls = [label["learned"] for label in result["labels"].values()]
    assert evenly["learned"] == pytest.approx(np.mean(recalls))


def test_text_of_few_values_is_used_and_named(run):
    frame = labelled(300, noise=2).drop(columns="signal")
    frame["grade"] = frame.label.map({"ok": "A", "worn": "B", "cassé": "C"})
    frame["note"] = [f"row {row} seen" for row in frame.index]
    result = run("evaluate", saved(frame), "--json").json
    assert (result["features"], result["categories"]) == (3, ["grade"])
    assert result["accuracy"]["learned"] > 0.95
    assert next(iter(result["importance"])) == "grade"
    assert result["log_loss"]["learned"] < 0.3
    assert result["log_loss"]["commonest"] == pytest.approx(np.log(3), abs=0.02)
    assert any("categories: 'grade'" in warning for warning in result["warnings"])
    assert run("evaluate", "table.csv", "--ignore", "grade", "--json").json["categories"] == []


def test_a_number_is_predicted(run):
    frame = labelled(500, noise=4).drop(columns="signal")
    frame["label"] = (3 * frame.noise0 + np.random.default_rng(1).normal(0, 0.5, 500)).round(2)
    file = saved(frame, sep=";", decimal=",")
    result = run("evaluate", file, "--split", "time", "--json").json
    train, test = frame.label[:350], frame.label[350:]
    assert result["target"] == "number"
    assert result["accuracy"]["mean"] == pytest.approx(r2_score(test, [train.mean()] * 150))
    assert result["mean_error"]["mean"] == pytest.approx((test - train.mean()).abs().mean())
    assert 0.93 < result["accuracy"]["learned"] < 0.99
    assert result["coverage"]["learned"] > 0.85
    assert next(iter(result["importance"])) == "noise0"
    assert "Variance explained" in run("evaluate", file, "--split", "time").out


def test_many_whole_numbers_are_classes_unless_told_otherwise(run):
    file = saved(
        labelled(150, noise=1).assign(label=lambda rows: (10 * rows.noise0).round().astype(int))
    )
    result = run("evaluate", file, "--json").json
    assert result["target"] == "label"
    assert any("--target number" in warning for warning in result["warnings"])
    assert run("evaluate", file, "--target", "number", "--json").json["accuracy"]["learned"] > 0.9


def test_a_gain_in_one_stretch_has_a_wider_margin_than_a_steady_one():
    labels, rows = np.zeros(1000, int), np.arange(1000)
    steady, once = 1.0 * (rows % 10 == 0), 1.0 * (rows < 100)
    assert margin_of(steady, labels) == pytest.approx(2 * np.sqrt(0.1 * 0.9 / 1000))
    assert margin_of(once, labels) == pytest.approx(2 * sem([1] + [0] * 9))


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (labelled(30).drop(columns="label"), "--label NAME"),
        (labelled(30).assign(label="ok"), "same label"),
        (labelled(30).assign(label=None), "labelled rows"),
        (labelled(30).assign(label=range(30)), "30 different labels"),
        (labelled(5), "10 labelled rows"),
    ],
)
def test_a_file_that_cannot_be_tested(run, frame, expected):
    status, _, err = run("evaluate", saved(frame))
    assert status == 1
    assert expected in err

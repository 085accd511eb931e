"""The command, the pages that it rewrites, and the cache."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from benchmarks import __main__ as command
from benchmarks import report, scores
from benchmarks.bench import Bench, BenchmarkError
from benchmarks.cache import remembered
from benchmarks.peers import batch
from benchmarks.protocol import Dataset, splits
from benchmarks.suites import peers, streams

BLOCK = "<!-- benchmark: {} -->\n{}\n<!-- /benchmark -->\n"


def save_set(path, rows=60):
    y = np.arange(rows) % 2
    noise = np.random.default_rng(0).normal(size=rows)
    table = {"run": 1, "signal": 10 * y + noise, "noise": noise, "label": np.array(["b", "a"])[y]}
    pd.DataFrame(table).to_csv(path, index=False)


def test_a_table_formats_and_aligns_its_cells():
    assert report.table([{"set": "a|b", "rows": 1200}, {"set": "c", "score": 9.87}]) == (
        "| set | rows | score |\n| --- | ---: | ---: |\n| a\\|b | 1,200 |  |\n| c |  | 9.9 |"
    )


def test_scores_that_look_equal_share_the_bold():
    table = scores.frame({"x": {"a": 90.01, "b": 90.02}, "y": {"a": 80, "b": 70}})
    assert scores.rows(table) == [
        {"set": "x", "a": "**90.0**", "b": "**90.0**"},
        {"set": "y", "a": "**80.0**", "b": "70.0"},
        {"set": "**mean of 2**", "a": "**85.0**", "b": "80.0"},
    ]


def test_losses_name_the_best_peer_and_leave_out_noise():
    ours = dict.fromkeys(peers.OURS, 90)
    table = scores.frame({"x": ours | {"A": 92, "B": 93}, "y": ours | {"A": 90.5, "B": 80}})
    assert peers.losses(table).endswith(": x (B, by 3.0).")


def test_only_the_named_block_is_rewritten(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"Before\n{BLOCK.format('a', 'old')}{BLOCK.format('a-b', 'kept')}After\n")
    report.rewrite_block(page, "a", "new")
    report.rewrite_block(page, "c", "added")
    assert page.read_text() == (
        f"Before\n{BLOCK.format('a', 'new')}{BLOCK.format('a-b', 'kept')}After\n"
        f"\n{BLOCK.format('c', 'added')}"
    )


def test_an_unclosed_block_swallows_no_prose(tmp_path):
    page, text = tmp_path / "page.md", f"<!-- benchmark: a -->\nProse\n{BLOCK.format('b', '')}"
    page.write_text(text)
    with pytest.raises(ValueError, match="end the block a"):
        report.rewrite_block(page, "a", "new")
    assert page.read_text() == text


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz"])
def test_a_set_loads_without_its_bookkeeping(tmp_path, suffix):
    save_set(tmp_path / f"toy{suffix}")
    X, y = Bench("any", tmp_path, None, tmp_path).load("toy")
    assert X.shape == (60, 2)
    assert y[:3].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "neither toy.csv.gz nor toy.csv"),
        ("x,class\n1,a\n", "a column named label"),
        ("x,name,label\n1,one,a\n", "column name"),
        ("x,gap,label\n1,,a\n", "column gap"),
        ("x,label\n1,\n", "column label"),
    ],
)
def test_an_unusable_set_is_explained(tmp_path, text, message):
    if text:
        (tmp_path / "toy.csv").write_text(text)
    with pytest.raises(BenchmarkError, match=message):
        Bench("any", tmp_path, None, tmp_path).load("toy")


def test_the_cache_measures_again_when_the_recipe_or_the_data_changes(tmp_path):
    data, figures = Dataset(np.eye(2), np.arange(2)), iter([1 / 3, 2, 3, 4])
    asked = [("a", data), ("a", data), ("b", data), ("a", data._replace(X=-data.X))]
    asked += [("a", data._replace(y=1 - data.y)), ("a", data)]
    found = [remembered(tmp_path, *key, lambda: next(figures)) for key in asked]
    assert found == [1 / 3, 1 / 3, 2, 3, 4, 1 / 3]


@pytest.mark.parametrize("peer", ["LDA", "NCA"])
def test_a_peer_learns_an_easy_set(tmp_path, peer):
    save_set(tmp_path / "toy.csv")
    bench = Bench("any", tmp_path, None, tmp_path)
    data = bench.load("toy")
    assert batch.score(bench, peer, data, splits(data)) > 95


@pytest.mark.parametrize("dry", [False, True])
def test_a_suite_runs_from_the_command_to_its_page(tmp_path, monkeypatch, capsys, dry):
    save_set(tmp_path / "toy.csv")
    monkeypatch.setattr(streams, "SORTED_BY_LABEL", [])
    monkeypatch.setattr(streams, "IN_FILE_ORDER", ["toy"])
    monkeypatch.setattr(streams, "DRIFTING", [])
    folders = [f"--{name}={tmp_path}" for name in ("data", "docs", "cache")]
    assert command.main(["streams", *folders, *["--dry-run"] * dry]) == 0
    printed, page = capsys.readouterr(), tmp_path / "benchmarks.md"
    assert "streams 1/1 toy" in printed.err
    (line,) = (line for line in printed.out.splitlines() if line.startswith("| toy"))
    *learned, last_label = (float(cell.strip(" *")) for cell in line.split("|")[2:-1])
    assert min(learned) > 70
    assert last_label == 0
    assert not page.exists() if dry else line in page.read_text()


def test_a_failed_suite_leaves_the_others_to_run(monkeypatch, capsys):
    ran = []
    monkeypatch.setitem(sys.modules, "benchmarks.suites.ldml", SimpleNamespace(run=ran.append))
    assert command.main(["peers", "ldml", "--dry-run"]) == 1
    assert [bench.suite for bench in ran] == ["ldml"]
    assert "pass --data FOLDER" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"), [(["lwiss"], "choose from"), (["--data=nowhere"], "not a folder")]
)
def test_bad_arguments_are_explained(capsys, arguments, message):
    with pytest.raises(SystemExit):
        command.main(arguments)
    assert message in capsys.readouterr().err


def test_every_suite_has_a_summary():
    suites = command.find_suites()
    assert {"lwis", "ldml", "peers", "streams"} < set(suites)
    assert all(suites.values())

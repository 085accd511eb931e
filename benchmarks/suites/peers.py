"""One pass of each online learner against LDA, ITML, LMNN and NCA, with their many passes."""

import pandas as pd

from benchmarks import methods, report, scores
from benchmarks.bench import Bench
from benchmarks.peers import batch
from benchmarks.protocol import splits
from nearwise import LEGO, OnlineITML, OnlineLDML

PAGE = "benchmarks.md"
PAPER_SETS = [
    *("iris", "wine", "wdbc", "seeds", "sonar", "ionosphere", "balance-scale", "digits"),
    *("letter-recognition", "spambase", "semeion", "mfeat", "isolet"),
]
UNTUNED_SETS = ["pendigits", "segment", "covertype"]
TABLES = {
    "peers": (PAPER_SETS, 2000, batch.NAMES),
    "peers-untuned": (UNTUNED_SETS, 2000, batch.NAMES),
    "peers-larger": (["letter-recognition", "spambase", "isolet"], 6000, ["LDA", "NCA"]),
}
"""Each table's sets, the most rows taken from one, and its peers."""
OURS = {kind.__name__: methods.online(kind) for kind in (OnlineLDML, OnlineITML, LEGO)}
NOISE = 1.0


def compare(bench: Bench, name: str, most_rows: int, peers: list[str]) -> dict[str, float]:
    data = bench.load(name)
    folds = splits(data, most_rows)
    afresh = scores.measure(OURS | {"Euclidean": methods.euclidean()}, folds)
    return afresh | {peer: batch.score(bench, peer, data, folds) for peer in peers}


def losses(table: pd.DataFrame) -> str:
    """Name the sets on which a peer leads the default learner by more than noise."""
    peers = table.drop(columns=list(OURS))
    gaps = (peers.max(axis=1) - table["OnlineLDML"]).sort_values(ascending=False)
    lost = [
        f"{name} ({peers.loc[name].idxmax()}, by {gap:.1f})"
        for name, gap in gaps[gaps > NOISE].items()
    ]
    return f"Where a peer leads `OnlineLDML` by more than a point: {', '.join(lost) or 'nowhere'}."


def run(bench: Bench) -> None:
    tables = {}
    for block, (sets, most_rows, peers) in TABLES.items():
        names = bench.track(sets, block)
        table = scores.frame({name: compare(bench, name, most_rows, peers) for name in names})
        tables[block], rows = table, scores.rows(table)
        if block == "peers-larger":
            whole = table.combine_first(tables["peers"])[table.columns]
            rows.append(scores.row("set", f"**mean of {len(whole)}, with these**", whole.mean()))
        bench.write(PAGE, block, f"{report.table(rows)}\n\n{losses(table)}")

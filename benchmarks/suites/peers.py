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
PAPER_ROWS, UNTUNED_ROWS = 2000, 2000
OURS = {kind.__name__: methods.online(kind) for kind in (OnlineLDML, OnlineITML, LEGO)}
NOISE = 1.0


def compare(bench: Bench, name: str) -> dict[str, float]:
    data = bench.load(name)
    folds = splits(data, UNTUNED_ROWS if name in UNTUNED_SETS else PAPER_ROWS)
    afresh = scores.measure(OURS | {"Euclidean": methods.euclidean()}, folds)
    return afresh | {peer: batch.score(bench, peer, data, folds) for peer in batch.NAMES}


def losses(table: pd.DataFrame) -> str:
    """Name the sets on which a peer leads the default learner by more than noise."""
    peers = table.drop(columns=list(OURS))
    gaps = (peers.max(axis=1) - table["OnlineLDML"]).sort_values(ascending=False)
    lost = [
        f"{name} ({peers.loc[name].idxmax()}, by {gap:.1f})"
        for name, gap in gaps[gaps > NOISE].items()
    ]
    return f"A peer leads `OnlineLDML` by more than a point on {', '.join(lost) or 'no set'}."


def run(bench: Bench) -> None:
    names = bench.track(PAPER_SETS + UNTUNED_SETS)
    table = scores.frame({name: compare(bench, name) for name in names})
    for block, sets in (("peers", PAPER_SETS), ("peers-untuned", UNTUNED_SETS)):
        part = table.loc[sets]
        bench.write(PAGE, block, f"{report.table(scores.rows(part))}\n\n{losses(part)}")

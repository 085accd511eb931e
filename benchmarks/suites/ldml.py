"""The LDML paper's experiments on accuracy: its rivals on eleven sets, and the rank."""

import inspect
from functools import partial

from benchmarks import methods, report, rivals, scores
from benchmarks.bench import Bench
from benchmarks.cache import remembered
from benchmarks.peers import batch
from benchmarks.protocol import Dataset, Split, accuracy, cross_validation, splits
from benchmarks.significance import rank
from nearwise import LEGO, OnlineLDML
from nearwise.batch import LDML

PAGE = "benchmarks.md"
SMALL_SETS = ["iris", "wine", "wdbc", "seeds", "sonar", "ionosphere"]
LARGE_SETS = ["letter-recognition", "spambase", "isolet", "semeion", "mfeat"]
RANK_SETS = ["wdbc", "sonar", "ionosphere"]
RANKS = [2, 5, 10, 20]
RUNS, RANK_RUNS = 5, 2
MOST_ROWS = 2000
STEP = OnlineLDML().step

OURS = {
    "our default": methods.online(OnlineLDML),
    "paper's setting": methods.ldml_as_published(),
    "paper's, our step": methods.ldml_as_published(step=STEP),
    "Euclidean": methods.euclidean(),
    "offline LDML": methods.on_narrowed(methods.batch(LDML)),
    "LEGO": methods.online(LEGO, **methods.RANDOM_TRIPLETS),
}
# Each size is the best of 0.3, 1, 4, 16 and 64 for that rule, on the mean of seven small sets.
SIZES = {"online ITML": (rivals.regression_map, 16), "POLA": (rivals.pola_map, 1)}
RIVALS = {name: methods.on_narrowed(methods.rival(*rule)) for name, rule in SIZES.items()}


def split(name: str, data: Dataset) -> list[Split]:
    return list(cross_validation(data, 5, RUNS)) if name in SMALL_SETS else splits(data, MOST_ROWS)


def compare(bench: Bench, name: str) -> dict[str, float]:
    data = bench.load(name)
    folds = split(name, data)
    found = scores.measure(OURS, folds)
    for rival, method in RIVALS.items():
        protocol = SIZES[rival][1], RUNS, MOST_ROWS, batch.WIDE, batch.COMPONENTS
        recipe = f"{rival} {protocol} {inspect.getsource(rivals)}"
        found[rival] = remembered(bench.cache, recipe, data, partial(accuracy, method, folds))
    return found


def ranks(bench: Bench) -> None:
    figure, axes = report.figure(len(RANK_SETS))
    settings = {
        "our default": partial(methods.online, OnlineLDML),
        "residual_weight=0": partial(methods.online, OnlineLDML, residual_weight=0),
        "paper's, our step": partial(methods.ldml_as_published, step=STEP),
    }
    for name, panel in zip(bench.track(RANK_SETS, "rank"), axes, strict=True):
        data = bench.load(name)
        folds, sizes = list(cross_validation(data, 5, RANK_RUNS)), [*RANKS, data.X.shape[1]]
        for label, method in settings.items():
            found = [accuracy(method(rank=size), folds) for size in sizes]
            panel.plot(sizes, found, marker="o", label=label)
        plain = accuracy(methods.euclidean(), folds)
        panel.axhline(plain, color="grey", linestyle=":", label="Euclidean")
        panel.set(title=name, xlabel="rank")
    axes[0].set(ylabel="accuracy, %")
    axes[0].legend(frameon=False)
    bench.plot("ldml-rank", figure)


def run(bench: Bench) -> None:
    names = bench.track(SMALL_SETS + LARGE_SETS)
    table = scores.frame({name: compare(bench, name) for name in names})
    rows = scores.rows(table.loc[SMALL_SETS]) + scores.rows(table.loc[LARGE_SETS])
    bench.write(PAGE, "ldml", f"{report.table(rows)}\n\nOver all eleven: {rank(table)}")
    ranks(bench)

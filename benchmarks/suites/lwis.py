"""The LWIS paper's experiments on accuracy: selectors, constraints, margin, delta and weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import methods, report, scores
from benchmarks.bench import Bench
from benchmarks.protocol import Dataset, Method, Split, cross_validation
from benchmarks.significance import rank
from nearwise.batch import ITML, LDML

PAGE = "benchmarks.md"
RUNS = 10
MARGINS = [1, 2, 3, 4, 5]
TABLE_II = {
    "balance-scale": [78.84, 81.06, 81.15, 79.61, 78.84],
    "wine": [89.83, 91.18, 90.84, 91.52, 91.86],
    "iris": [95.2, 96.0, 95.6, 94.0, 95.75],
    "ionosphere": [82.65, 84.48, 83.18, 83.83, 83.29],
    "seeds": [90.53, 91.42, 92.07, 91.07, 90.76],
    "digits": [96.50, 97.05, 96.25, 96.73, 96.42],
    "sonar": [79.71, 78.80, 78.44, 80.43, 80.97],
    "wdbc": [95.34, 95.01, 94.68, 95.27, 95.01],
}
"""Le Capitaine's accuracies for each of the margins."""
DELTAS = [1e-4, 1e-3, 1e-2, 0.1, 1.0, 2.0]
DELTA_SETS = ["wdbc", "digits", "balance-scale"]
TRIPLETS = [0.25, 0.5, 1.0, 2.0]
WRONG_LABELS = 0.1

PROTOCOL: dict[str, Any] = {"triplets": 2, "slack": 1, "absolute_margin": 2, "scale": False}
RULES = {
    "LWIS, capped": {"selector": "lwis", "weight_rule": "capped"},
    "LWIS, literal": {"selector": "lwis", "weight_rule": "literal"},
}
SELECTORS = RULES | {
    "uniform": {"selector": "random"},
    "Liu & Vemuri": {"selector": "liu-vemuri"},
    "Mei et al.": {"selector": "mei"},
}

Folds = Mapping[str, list[Split]]


def itml(*settings: Mapping[str, Any], **more: Any) -> Method:
    """Batch ITML as the paper runs it, but for the given settings."""
    return methods.batch(ITML, **PROTOCOL | {k: v for s in settings for k, v in s.items()} | more)


def compare(contenders: Mapping[Any, Method], folds: Folds) -> pd.DataFrame:
    return scores.frame({name: scores.measure(contenders, folds[name]) for name in folds})


def selectors(bench: Bench, folds: Folds) -> None:
    for block, scale in (("lwis-raw", False), ("lwis-standardised", True)):
        learners = {name: itml(chosen, scale=scale) for name, chosen in SELECTORS.items()}
        table = compare(learners | {"Euclidean": methods.euclidean(scale=scale)}, folds)
        ranking = rank(table[list(SELECTORS)])
        ranks = {name: f"{value:.2f}" for name, value in ranking.mean_ranks.items()}
        rows = [*scores.rows(table), {"set": "mean rank"} | ranks]
        bench.write(PAGE, block, f"{report.table(rows)}\n\n{ranking}")


def constraints(bench: Bench, folds: Folds) -> None:
    figure, axes = report.figure(2, sharey=True)
    for panel, scale in zip(axes, (False, True), strict=True):
        for name, chosen in SELECTORS.items():
            learners = {count: itml(chosen, scale=scale, triplets=count) for count in TRIPLETS}
            panel.plot(compare(learners, folds).mean(), marker="o", label=name)
        plain = compare({"plain": methods.euclidean(scale=scale)}, folds)["plain"].mean()
        panel.axhline(plain, color="grey", linestyle=":", label="Euclidean")
        panel.set(title="standardised" if scale else "raw", xlabel="triplets a training row")
    axes[0].set(ylabel="mean accuracy, %")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    bench.plot("lwis-constraints", figure)


def margins(bench: Bench, folds: Folds) -> None:
    published = pd.DataFrame(TABLE_II, index=MARGINS).T
    capped, literal = (
        compare({m: itml(rule, absolute_margin=m, triplets=1) for m in MARGINS}, folds)
        for rule in RULES.values()
    )
    tables = {"Capped": capped, "Literal": literal, "The paper": published}
    rows = [
        {"set": name}
        | {
            f"margin {m}": " / ".join(f"{t.loc[sets, m].mean():.1f}" for t in tables.values())
            for m in MARGINS
        }
        for name, sets in ({name: [name] for name in folds} | {"**mean**": list(folds)}).items()
    ]
    verdicts = "\n".join(f"- {name}: {rank(table)}" for name, table in tables.items())
    bench.write(PAGE, "lwis-margins", f"{report.table(rows)}\n\n{verdicts}")


def deltas(bench: Bench, folds: Folds) -> None:
    figure, axes = report.figure(len(DELTA_SETS))
    for panel, name in zip(axes, DELTA_SETS, strict=True):
        for label, rule in RULES.items():
            learners = {delta: itml(rule, weight_rate=delta) for delta in DELTAS}
            found = scores.measure(learners, folds[name])
            panel.semilogx(DELTAS, list(found.values()), marker="o", label=label)
        (uniform,) = scores.measure({"uniform": itml(selector="random")}, folds[name]).values()
        panel.axhline(uniform, color="C2", label="uniform")
        panel.set(title=name, xlabel="delta")
    axes[0].set(ylabel="accuracy, %")
    axes[0].legend(frameon=False)
    bench.plot("lwis-delta", figure)


def mislabel(split: Split, seed: int) -> Split:
    """Give a share of the training rows another label."""
    rng, (X, y) = np.random.default_rng(seed), split.train
    shift = rng.integers(1, y.max() + 1, len(y)) * (rng.random(len(y)) < WRONG_LABELS)
    return Split(Dataset(X, (y + shift) % (y.max() + 1)), split.test)


def defaults(bench: Bench, folds: Folds) -> None:
    noisy = {name: [mislabel(s, seed) for seed, s in enumerate(folds[name])] for name in folds}
    cases = {
        "`ITML()`": (ITML, {}, folds),
        "`ITML(scale=False)`": (ITML, {"scale": False}, folds),
        f"`ITML()`, {WRONG_LABELS:.0%} wrong labels": (ITML, {}, noisy),
        "`LDML()`": (LDML, {}, folds),
        f"`LDML()`, {WRONG_LABELS:.0%} wrong labels": (LDML, {}, noisy),
    }
    rows = []
    for case, (kind, settings, splits) in cases.items():
        learners = {name: methods.batch(kind, **settings | s) for name, s in SELECTORS.items()}
        rows.append(scores.row("estimator", case, compare(learners, splits).mean()))
    bench.table("batch.md", "batch-selectors", rows)


def weights(bench: Bench) -> None:
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(400, 2))
    y = X[:, 0] + 0.1 * rng.normal(size=len(X)) > 0
    cases = {
        "ITML, literal": ITML(weight_rule="literal"),
        "ITML, capped": ITML(),
        "LDML, capped": LDML(),
    }
    figure, axes = report.figure(len(cases), sharey=True)
    for panel, (name, learner) in zip(axes, cases.items(), strict=True):
        shares = learner.set_params(triplets=5, random_state=0).fit(X, y).weights_
        area = 1 + 5000 * shares.clip(max=0.1)
        panel.scatter(*X.T, s=area, c=np.where(y, "C0", "C1"), alpha=0.6, linewidths=0)
        title = f"{name}\neffective rows: {1 / np.square(shares).sum():.0f} of {len(X)}"
        panel.set(title=title, xticks=[], yticks=[])
    bench.plot("lwis-weights", figure)


def run(bench: Bench) -> None:
    folds = {name: list(cross_validation(bench.load(name), 2, RUNS)) for name in TABLE_II}
    experiments = {f.__name__: f for f in (selectors, margins, deltas, constraints, defaults)}
    for name in bench.track(experiments):
        experiments[name](bench, folds)
    weights(bench)

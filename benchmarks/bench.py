"""What a suite is handed: its data, a way to show progress, and the pages it reports to."""

import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd
from pandas.api.types import is_numeric_dtype

from benchmarks import report
from benchmarks.protocol import Dataset

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parent.parent
BOOKKEEPING = ["run", "sample", "datetime"]

Item = TypeVar("Item")


class BenchmarkError(Exception):
    """A suite cannot run, for a reason that the user can mend."""


@dataclass(frozen=True)
class Bench:
    """One suite's view of a run. With `docs=None`, results are printed and no page changes."""

    suite: str
    data: Path | None
    docs: Path | None
    cache: Path

    def frame(self, name: str) -> pd.DataFrame:
        """Every column of the data set in NAME.csv.gz or NAME.csv."""
        if self.data is None:
            raise BenchmarkError(f"{self.suite} reads the data set {name}: pass --data FOLDER")
        for suffix in (".csv.gz", ".csv"):
            if (path := self.data / f"{name}{suffix}").exists():
                return pd.read_csv(path)
        raise BenchmarkError(
            f"{self.data} holds neither {name}.csv.gz nor {name}.csv; "
            "docs/benchmarks.md says where to get it"
        )

    def load(self, name: str) -> Dataset:
        """A set's unscaled features, and its labels numbered in order of appearance."""
        frame = self.frame(name).drop(columns=BOOKKEEPING, errors="ignore")
        if "label" not in frame:
            raise BenchmarkError(f"the data set {name} needs a column named label")
        for column, values in frame.items():
            if values.isna().any() or not (column == "label" or is_numeric_dtype(values)):
                raise BenchmarkError(f"the data set {name} has gaps or text in column {column}")
        labels = pd.factorize(frame.pop("label"))[0]
        return Dataset(frame.to_numpy(float).copy(order="C"), labels)

    def log(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    def track(self, items: Iterable[Item], what: str = "") -> Iterator[Item]:
        """Yield the items, with a line of progress for each.

        Plain lines need no refreshing thread, which would disturb the timings.
        """
        queue, started = list(items), time.perf_counter()
        for done, item in enumerate(queue):
            name = item if isinstance(item, str | int | float) else ""
            elapsed = time.perf_counter() - started
            self.log(f"[{elapsed:4.0f} s] {what or self.suite} {done + 1}/{len(queue)} {name}")
            yield item

    def write(self, page: str, block: str, markdown: str, *, hardware: bool = True) -> None:
        """Print a result, and put it in the marked block of docs/PAGE, above how it was made."""
        print(f"\n{block}\n\n{markdown}\n", flush=True)
        if self.docs is None:
            return
        if hardware:
            markdown += f"\n\n<sub>`python -m benchmarks {self.suite}`: {report.hardware()}</sub>"
        report.rewrite_block(self.docs / page, block, markdown)

    def table(self, page: str, block: str, rows: Iterable[dict[str, Any]], digits: int = 1) -> None:
        """`write` a table, from one dict of heading to cell for each row."""
        self.write(page, block, report.table(rows, digits))

    def plot(self, name: str, figure: "Figure") -> None:
        """Save a figure as docs/benchmarks/NAME.png."""
        if self.docs is not None:
            report.save_figure(figure, self.docs / "benchmarks" / f"{name}.png")

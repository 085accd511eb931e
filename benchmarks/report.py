"""Markdown tables, plots, and the generated blocks of the pages under docs/."""

import os
import platform
import re
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def cell(value: Any, digits: int = 1) -> str:
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        return f"{value:,.{digits}f}"
    return "" if value is None else str(value).replace("|", r"\|")


def table(rows: Iterable[dict[str, Any]], digits: int = 1) -> str:
    """A Markdown table. Floats get `digits` decimals, and columns of figures align right."""
    rows = list(rows)
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    body = [[cell(row.get(heading), digits) for heading in headings] for row in rows]
    rule = [
        "---:" if all(re.match(r"$|\**[-+]?\d", text) for text in column) else "---"
        for column in zip(*body, strict=True)
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in [headings, rule, *body])


def hardware() -> str:
    processor = platform.processor() or platform.machine()
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists() and (model := re.search(r"model name\s*: (.+)", cpuinfo.read_text())):
        processor = model[1]
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{processor}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def rewrite_block(page: Path, name: str, markdown: str) -> None:
    """Replace what stands between a block's two marks. A new block goes at the page's end."""
    opening, closing = f"<!-- benchmark: {name} -->", "<!-- /benchmark -->"
    text = page.read_text(encoding="utf-8") if page.exists() else ""
    if opening not in text:
        text += f"\n{opening}\n{closing}\n"
    before, _, rest = text.partition(opening)
    old, closed, after = rest.partition(closing)
    if not closed or "<!-- benchmark:" in old:
        raise ValueError(f"{page}: end the block {name} with {closing}")
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(f"{before}{opening}\n{markdown}\n{closing}{after}", encoding="utf-8")


def figure(panels: int = 1, **options: Any) -> tuple["Figure", list[Any]]:
    """A small figure with its panels side by side. It needs no screen."""
    from matplotlib.figure import Figure

    canvas = Figure(figsize=(1 + 3.6 * panels, 3.2), layout="constrained")
    axes = list(canvas.subplots(1, panels, squeeze=False, **options)[0])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return canvas, axes


def ticks(panel: Any, marks: list[int]) -> None:
    """Label a log-log panel with plain numbers, and its x axis at the marks alone."""
    from matplotlib.ticker import LogLocator, NullFormatter

    panel.set_xticks(marks, [f"{mark:,}" for mark in marks])
    panel.set_xticks([], minor=True)
    panel.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    panel.yaxis.set_major_formatter("{x:,g}")
    panel.yaxis.set_minor_formatter(NullFormatter())


def save_figure(canvas: "Figure", path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    canvas.savefig(path, dpi=90, metadata={"Software": None})

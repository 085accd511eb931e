"""What commands print: results on standard output, progress and warnings on standard error."""

import json
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

_OPTION = re.compile(r"`([a-z_]+)=([^`]*)`")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Users' text without the control codes that a terminal would obey."""
    return _CONTROL.sub(" ", str(text))


def with_flags(message: str) -> str:
    """The reader names options as a query spells them: `dayfirst=true` becomes --dayfirst."""

    def flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        name = name.replace("_", "-")
        if value in ("true", "false"):
            return f"--{name}" if value == "true" else f"--no-{name}"
        return f"--{name} {shlex.quote(value)}"

    return _OPTION.sub(flag, message)


def say(text: str = "") -> None:
    typer.echo(printable(text))


def report(result: dict[str, Any], as_json: bool, show: Callable[[dict[str, Any]], None]) -> None:
    """Print a result as JSON, or as `show` does and then its warnings, which are seen last."""
    if "warnings" in result:
        result["warnings"] = [with_flags(warning) for warning in result["warnings"]]
    if as_json:
        typer.echo(json.dumps(result, indent=2, allow_nan=False))
        return
    show(result)
    for warning in result.get("warnings", ()):
        typer.secho(f"Note: {printable(warning)}", err=True, fg="yellow")


def check_new(file: Path, force: bool) -> None:
    """Refuse a file that would replace another unasked, or that has no folder."""
    if file.exists() and not (force and file.is_file()):
        raise ValueError(f"{file} exists. Choose another name, or replace a file with --force.")
    if not file.parent.is_dir():
        raise ValueError(f"The folder {file.parent} does not exist.")


def write(file: Path, lines: Iterable[str]) -> None:
    from nearwise_service.client.resource import replacing

    with replacing(file) as stream:
        stream.writelines(map(str.encode, lines))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with '>' has its column set to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD)
    for heading in headings:
        right = heading.startswith(">")
        grid.add_column(heading.lstrip(">"), justify="right" if right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    # Into a file or a pipe, a row stays on one line.
    (console if console.is_terminal else Console(width=1000)).print(grid)


@contextmanager
def progress(what: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, and nothing elsewhere. Call the result with the amount done."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = [what, bars.BarColumn(), "{task.completed:,.0f}", bars.TimeRemainingColumn()]
    with bars.Progress(
        *columns,  # type: ignore[arg-type]
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(what, total=total)
        yield lambda done: bar.update(task, completed=done)

"""Arguments and options that several commands take."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from nearwise_service.file_options import OPTIONS, REPEATABLE, ReadOptions

DEFAULT_URL = "http://127.0.0.1:8000"
METAVARS = dict.fromkeys(["label", "id", "time", "tag", "value", *REPEATABLE], "COLUMN") | {
    "missing": "CODE",
    "good_quality": "CODE",
    "timezone": "ZONE",
    "separator": "CHARACTER",
    "encoding": "NAME",
    "header": "LINE",
    "sheet": "NAME",
    "resample": "PERIOD",
}

Url = Annotated[
    str, typer.Option("--url", metavar="URL", envvar="NEARWISE_URL", help="The service's address.")
]
Key = Annotated[
    str | None,
    typer.Option("--key", metavar="KEY", envvar="NEARWISE_API_KEY", help="The service's API key."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="The model's name.")]
TableFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="CSV, TSV, JSON Lines, xlsx, Parquet or Arrow, gzipped or not; - for standard input.",
    ),
]


def repeatable(metavar: str, meaning: str) -> Any:
    """A flag that may be given several times."""
    return typer.Option(metavar=metavar, help=f"{meaning} Repeat it for more.")


def reads_file(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each field of `ReadOptions`, gathered in its `options`."""
    flags = [
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                kind,
                typer.Option(f"--{name.replace('_', '-')}", help=meaning, metavar=METAVARS[name])
                if name in METAVARS
                else typer.Option(help=meaning),
            ],
        )
        for name, (kind, meaning) in OPTIONS.items()
    ]

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        options = ReadOptions(**{flag.name: arguments.pop(flag.name) for flag in flags})
        command(**arguments, options=options)

    own = [item for item in signature(command).parameters.values() if item.name != "options"]
    with_flags.__annotations__ = {item.name: item.annotation for item in own + flags}
    with_flags.__signature__ = signature(command).replace(parameters=own + flags)  # type: ignore[attr-defined]
    return with_flags

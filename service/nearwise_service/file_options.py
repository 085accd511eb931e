"""The options for reading a file: the API's query parameters and the command line's flags."""

from dataclasses import dataclass
from typing import Annotated, Literal, get_args


@dataclass(frozen=True)
class ReadOptions:
    """What the file's text cannot settle. Whatever is left unset is detected.

    The text beside each type is the option's help.
    """

    label: Annotated[str | None, "The column of labels. By default, 'label' in any case."] = None
    id: Annotated[str | None, "The column of ids. By default, 'id' in any case."] = None
    time: Annotated[str | None, "The column of times, or two columns, as in Date,Time."] = None
    tag: Annotated[str | None, "With one tag a line: the column that names it, or several."] = None
    value: Annotated[str | None, "With one tag a line: the column of values."] = None
    ignore: Annotated[list[str] | None, "A column to leave out. Repeat it, or use commas."] = None
    missing: Annotated[
        list[str] | None, "A code for 'no value', such as -200. Repeat it for more."
    ] = None
    timezone: Annotated[
        str | None, "The zone of times with no offset, as in Europe/Berlin; or UTC."
    ] = None
    dayfirst: Annotated[bool | None, "Whether 03/04/2026 is 3 April."] = None
    decimal: Annotated[
        Literal["point", "comma"] | None, "The decimal mark in a number like 1,234."
    ] = None
    separator: Annotated[str | None, "One character, or tab, semicolon, comma, pipe or space."] = (
        None
    )
    encoding: Annotated[str | None, "The text's encoding, such as cp1252."] = None
    header: Annotated[int | None, "The line with the column names, or 0 if there is none."] = None
    sheet: Annotated[str | None, "The sheet of a workbook. By default, the first with a table."] = (
        None
    )
    feature: Annotated[
        list[str] | None, "A column to read as numbers, whatever its name suggests."
    ] = None
    categorical: Annotated[
        list[str] | None, "For a model: a column of categories, or auto for text of few values."
    ] = None
    meta: Annotated[list[str] | None, "For a model: a column to keep as meta."] = None
    target: Annotated[
        Literal["label", "number"] | None, "Whether the column of labels holds classes or numbers."
    ] = None
    yearfirst: Annotated[bool | None, "Whether 24/07/20 is in 2024."] = None
    skip: Annotated[bool | None, "Whether to skip rows that look like units or totals."] = None
    resample: Annotated[
        str | None, "For a monitor: a row every 10s, 5min or 1h, with each tag's latest value."
    ] = None
    asset: Annotated[str | None, "For a fleet: the column that names each line's unit."] = None
    good_quality: Annotated[
        list[str] | None, "The code of a good value in a column of qualities. Repeat it for more."
    ] = None


OPTIONS = {name: get_args(hint) for name, hint in ReadOptions.__annotations__.items()}
REPEATABLE = [name for name, (kind, _) in OPTIONS.items() if kind == list[str] | None]

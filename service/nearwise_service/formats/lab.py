"""A lab's file: one result for each sample, among all else that a lab notes."""

import re
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from typing import IO, NamedTuple

import numpy as np

from nearwise.data.messages import quoted
from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.numbers import parse_number, written
from nearwise_service.formats.columns.survey import Profile, Survey
from nearwise_service.formats.limits import FileLimits
from nearwise_service.formats.reader import DETECT, SPARSE, UNLIMITED, Reader
from nearwise_service.formats.sources import FileSource, open_source
from nearwise_service.formats.table import Cell, Chunk, Chunks, Floats, FormatError, Notes
from nearwise_service.formats.times.columns import find_time
from nearwise_service.formats.times.zones import parse_zone
from nearwise_service.schemas.monitors.times import moment

RESULT = names.VALUE | {"result", "results", "ergebnis", "resultat", "résultat", "resultado"}

_BOUND = re.compile(r"^[ \t]*(?:[<>]=?|[≤≥]) *(?=[-+.,\d])", re.MULTILINE)
# These match the keys of columns' names.
_TAKEN = re.compile(r"sampl|collect|taken|drawn|prob|nahme|pr[ée]l[eè]v|muestr")
_HANDLED = re.compile(r"receiv|report|logg|login|approv|eingang")
_SERIAL = re.compile(r"(sample|proben|lab|batch|lot)?(id|no|nr|number|nummer)|sample|batch|lot")
_SERIES = re.compile(
    r"(test|analysis|analyte|component|property|parameter|tag)(name|id)?"
    r"|\w*(point|location|stream|stelle)(name|id)?"
)


class LabValues(NamedTuple):
    """Results in time order, with the times of their samples in epoch seconds."""

    times: Floats
    values: Floats
    warnings: list[str]


class WithoutBounds:
    """A source in which a cell like <0.5 is its limit. Without it, no low value would be learned.

    Attributes:
        first: The first such cell of each column.
    """

    def __init__(self, source: FileSource) -> None:
        self._source = source
        self.separator = source.separator
        self.first: dict[str, str] = {}

    def chunks(self, notes: Notes) -> Chunks:
        for chunk in self._source.chunks(notes):
            bounded = {
                name: [self._limit(name, cell) for cell in cells]
                for name, cells in chunk.columns.items()
                if _BOUND.search(written(cells))
            }
            yield Chunk(chunk.lines, chunk.columns | bounded)

    def _limit(self, name: str, cell: Cell) -> Cell:
        if isinstance(cell, str) and (sign := _BOUND.match(cell)):
            limit = cell[sign.end() :].strip()
            if parse_number(limit):
                self.first.setdefault(name, cell)
                return limit
        return cell


def read_lab(
    stream: IO[bytes],
    sensor: str,
    column: str | None = None,
    options: ReadOptions = DETECT,
    limits: FileLimits = UNLIMITED,
) -> LabValues:
    """Read the results that `column` names, or else the sensor's name, or else the only ones."""
    if options.timezone:
        parse_zone(options.timezone)
    asked = [column, sensor] if column else [sensor]
    notes = Notes()
    with ExitStack() as stack:
        source = WithoutBounds(open_source(stream, options, limits.before_layout(), notes, stack))
        survey = Survey(options.missing or ())
        for chunk in source.chunks(Notes()):
            survey.add(chunk)
            limits.before_layout().check(rows=survey.lines, columns=len(survey.profiles))
        if not survey.profiles:
            raise FormatError("The file has no rows of data.")
        options = _narrowed(survey, options, asked)
        reader = Reader(source, options, True, limits, notes, lambda lines: None, DETECT)
        table = reader.read()
    assert table.times is not None
    chosen = _one(_named(table.names, asked) or table.names)
    headings = [chosen, *reader.layout.numbers]
    if column and not _named(headings, [column]):
        names.require("column", column, table.names if reader.layout.tag else survey.profiles)

    warnings = [each for each in table.warnings if not each.startswith(SPARSE)]
    if not (_named(headings, asked) or names.key(chosen) in RESULT):
        warnings.append(f"The lab values are read from {quoted(chosen)}.")
    if bounds := [source.first[name] for name in reader.layout.numbers if name in source.first]:
        warnings.append(f"A result such as {quoted(bounds[0])} counts as its limit.")
    timing = [survey.profiles[name] for name in reader.layout.time_columns]
    if len(timing) == 1 and timing[0].stamps and not timing[0].has_hours:
        warnings.append(
            "The samples have no time of day, and are put at midnight. Add their times: a sensor "
            "learns from the readings before each."
        )
    found = by_time(table.times, table.values[:, table.names.index(chosen)])
    return found._replace(warnings=warnings + found.warnings)


def by_time(times: Floats, values: Floats) -> LabValues:
    """Leave out missing values. Of several for one time, the last corrects the others."""
    given = np.flatnonzero(~np.isnan(values))[::-1]
    moments, lasts, places = np.unique(times[given], return_index=True, return_inverse=True)
    kept = values[given[lasts]]
    clashes = moments[places[values[given] != kept[places]]]
    if not len(clashes):
        return LabValues(moments, kept, [])
    warning = (
        f"Lab values that a later one for the same time replaces: {len(clashes):,}, the first at "
        f"{moment(clashes.min())}. If they are of other samples or tests, send those apart."
    )
    return LabValues(moments, kept, [warning])


def _narrowed(survey: Survey, options: ReadOptions, asked: list[str]) -> ReadOptions:
    """Give the roles that the options leave open: when, what and where, and the result."""
    profiles = survey.profiles
    ignored = names.listed("ignore", options, profiles)
    free = {name: found for name, found in profiles.items() if name not in ignored}
    time = options.time or _sampling_time(free)
    timing = find_time(free, survey.sample, time, True, Notes()).values()
    if not timing:
        return options  # The reader says what is wrong.
    others = {name: found for name, found in free.items() if name not in timing}
    texts = [name for name, found in others.items() if found.texts and not found.is_numeric]
    series = [
        name
        for name in texts
        if _SERIES.fullmatch(names.key(name)) or _named(others[name].levels, asked)
    ]
    if options.tag:
        series = names.require_list("tag", options.tag, others)
    rest = {name: found for name, found in others.items() if name not in series}
    value = names.require("value", options.value, rest) if options.value else _result(rest, asked)
    if not rest[value].numbers + rest[value].units.total():
        raise FormatError(f"The column {quoted(value)} holds no lab value.")
    unused = [*ignored, *(name for name in rest if name != value)]
    if series:
        return replace(options, time=time, tag=",".join(series), value=value, ignore=unused)
    return replace(options, time=time, value=None, feature=[value], ignore=unused)


def _sampling_time(profiles: dict[str, Profile]) -> str | None:
    """A lab may also note when a sample was received, and when it was reported."""
    taken = [
        name
        for name, found in profiles.items()
        if 2 * (found.stamps + found.clocks) > found.filled
        if _TAKEN.search(names.key(name)) and not _HANDLED.search(names.key(name))
    ]
    dates = [name for name in taken if profiles[name].stamps]
    clocks = [name for name in taken if not profiles[name].stamps]
    return ",".join(dates + clocks) if len(dates) == 1 and len(clocks) < 2 else None


def _result(profiles: dict[str, Profile], asked: list[str]) -> str:
    results = [name for name in profiles if names.key(name) in RESULT and profiles[name].numbers]
    numeric = [name for name, found in profiles.items() if found.is_numeric]
    measured = [name for name in numeric if not _SERIAL.fullmatch(names.key(name))]
    found = _named(profiles, asked) or results or measured
    if not found:
        raise FormatError("The file has no column of lab values. If it has, name it as `column`.")
    return _one(found)


def _named(offered: Collection[str], asked: list[str]) -> list[str]:
    """Those that fit the first name that any fits: exactly, or else but for case and unit.

    Results of several places are named like Product.Sulphur, and either part fits.
    """
    for name in asked:
        if name in offered:
            return [name]
        fits = {each: len(_keys(each) & _keys(name)) for each in offered}
        if best := max(fits.values(), default=0):
            return [each for each in offered if fits[each] == best]
    return []


def _keys(name: str) -> set[str]:
    return {names.key(part) for part in [name, *name.split(".")]} - {""}


def _one(found: Collection[str]) -> str:
    if len(found) > 1:
        raise FormatError(
            f"The file has the results {quoted(*found)}. Name the sensor's one as `column`."
        )
    return next(iter(found))

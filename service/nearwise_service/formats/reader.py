"""The one reader. It goes through a file twice, so that no guess rests on the first rows alone."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import compress
from typing import IO

import numpy as np

from nearwise.data.messages import quoted
from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.columns import names
from nearwise_service.formats.columns.convert import Converter, texts_of
from nearwise_service.formats.columns.pivot import LongForm, parse_period, resampled
from nearwise_service.formats.columns.roles import Layout, RoleFinder
from nearwise_service.formats.columns.survey import Survey
from nearwise_service.formats.export import Export
from nearwise_service.formats.limits import FileLimits
from nearwise_service.formats.sources import FileSource, open_source
from nearwise_service.formats.table import Cell, Chunk, Chunks, Finding, FormatError, Notes, Table
from nearwise_service.formats.times.zones import parse_zone

DETECT = ReadOptions()
UNLIMITED = FileLimits()
SPARSE = "Missing from most rows"  # It opens a warning that does not concern a lab's values.
MOST_ASSETS = 1_000


class Reader:
    """A surveyed file. `lines` counts its lines of data."""

    def __init__(
        self,
        source: FileSource,
        options: ReadOptions,
        timed: bool | None,
        limits: FileLimits,
        notes: Notes,
        progress: Callable[[int], object],
        known: ReadOptions,
    ) -> None:
        self._source = source
        self._options = options
        self._limits = limits
        self._notes = notes
        self._period = parse_period(options.resample) if options.resample else 0
        survey = self._surveyed(timed, progress)
        self._profiles = survey.profiles
        self.lines = survey.lines
        # A file of one chunk, as a batch from a live source is, need not be parsed again.
        self._only = survey.sample if self.lines == len(survey.sample.lines) else None
        options = _with_known(options, known, survey.profiles)
        self.layout = RoleFinder(survey, options, timed, notes).find(source.separator)
        titles = self.layout.roles(list(names.SECTIONS))
        unused = [name for name in titles if titles[name] == "ignored"]
        self.columns = [name for name in survey.profiles if name not in unused]
        naming = filter(None, [*self.layout.tag, self.layout.asset])
        self._merged = list(filter(survey.sample.is_merged, naming))
        self._timed = timed is not False and bool(self.layout.time)
        if self._period and not self._timed:
            raise FormatError("`resample` is for a monitor's readings, which have times.")
        if not self.layout.tag:
            limits.check(rows=self.lines, columns=len(self.layout.numbers))

    def _surveyed(self, timed: bool | None, progress: Callable[[int], object]) -> Survey:
        limits = self._limits
        survey = Survey(self._options.missing or ())
        long_form = None
        times: set[int] = set()
        tags: set[int] = set()
        for chunk in self._source.chunks(self._notes):
            survey.add(chunk)
            limits.before_layout().check(rows=survey.lines, columns=len(survey.profiles))
            if survey.lines > limits.rows:
                # Too many times or tags are refused before any are converted and sorted.
                long_form = long_form or self._long_form_so_far(survey, timed)
                for seen, columns in ((times, long_form.time_columns), (tags, long_form.tag)):
                    seen.update(map(hash, zip(*map(chunk.cells, columns), strict=True)))
                limits.check(rows=len(times))
                limits.before_layout().check(columns=len(tags))
            progress(survey.lines)
        if not survey.profiles:
            raise FormatError("The file has no rows of data.")
        return survey

    def _long_form_so_far(self, survey: Survey, timed: bool | None) -> Layout:
        """Only long form may have more lines than rows, so any other file is refused at once."""
        # Whatever the rest of the file has yet to settle makes no difference to its form.
        options = replace(
            self._options, dayfirst=True, decimal="point", timezone="UTC", good_quality=["0"]
        )
        layout = Layout()
        with suppress(FormatError):
            layout = RoleFinder(survey, options, timed, Notes()).find(",")
        if not layout.tag:
            self._limits.check(rows=survey.lines)
        return layout

    @property
    def rows(self) -> int | None:
        """How many rows there will be, if each line makes one."""
        return None if self.layout.tag or self._period else self.lines

    @property
    def warnings(self) -> list[str]:
        """Complete once `tables` has run to its end."""
        return self._notes.messages()

    def tables(self) -> Iterator[Table]:
        """The rows in parts of bounded size, which all have the same columns."""
        if self.layout.asset:
            raise FormatError("`asset` is for a fleet's readings. Send the file to a fleet.")
        return self._tables(self._converted(self.chunks()))

    def by_asset(self) -> dict[str, Table]:
        """All the rows of each asset, read as if it had a file of its own."""
        assert self.layout.asset
        chunks = defaultdict[str, list[Chunk]](list)
        for chunk in self.chunks():
            places = defaultdict[str, list[int]](list)
            for place, asset in enumerate(texts_of(chunk, self.layout.asset)):
                places[asset].append(place)
            if nameless := places.pop("", None):
                message = f"Line {chunk.lines[nameless[0]]} names no asset, and is left out."
                self._notes.count("no asset", message, len(nameless))
            if len(chunks.keys() | places.keys()) > MOST_ASSETS:
                raise FormatError(
                    f"The column {quoted(self.layout.asset)} names over {MOST_ASSETS:,} assets. "
                    "Set `asset=NAME` to the column that names the units."
                )
            for asset, own in places.items():
                chunks[asset].append(Chunk([], {}).extended(chunk, own))
        if not chunks:
            raise FormatError(f"The column {quoted(self.layout.asset)} names no asset.")
        tables = {}
        rows = 0
        for asset, parts in chunks.items():
            table = Table.join(list(self._tables(self._converted(iter(parts)))))
            tables[asset] = replace(table, roles=self.layout.roles(self.columns))
            rows += len(table)
            self._limits.check(rows=rows, columns=len(table.names))
        return tables

    def _tables(self, tables: Iterator[Table]) -> Iterator[Table]:
        rows = 0
        if self._period:
            tables = resampled(tables, self._period)
        for table in tables:
            rows += len(table)
            self._limits.check(rows=rows, columns=len(table.names) + len(table.categories))
            if self._timed and not self._period and len(table) > 1:
                self._note_sparse_tags(table)
            if len(table):
                yield table
        if not rows:
            shorter = " at a multiple of the period" if self._period else ""
            raise FormatError(f"No row of the file has a time{shorter}.")

    def _note_sparse_tags(self, table: Table) -> None:
        if sparse := list(compress(table.names, np.isnan(table.values).mean(axis=0) > 0.5)):
            self._notes.count(
                "sparse",
                f"{SPARSE}: {quoted(*sparse)}. If tags are logged when they change, "
                "hold each value until its next, as with `resample=1min`.",
            )

    def chunks(self) -> Chunks:
        """The lines of data in parts of bounded size, before their cells are converted."""
        above: dict[str, Cell] = dict.fromkeys(self._merged, "")
        for name in above:
            self._notes.say(f"An empty cell in {quoted(name)} is read as the name above it.")
        for written in [self._only] if self._only else self._source.chunks(Notes()):
            chunk = written.filled_down(above)
            above = {name: chunk.cells(name)[-1] for name in above}
            yield chunk

    def _converted(self, chunks: Chunks) -> Iterator[Table]:
        converter = Converter(self.layout, self._profiles, self._options, self._notes, self._timed)
        if self.layout.tag:
            long_form = LongForm(self.layout, self._limits, self._notes)
            yield from long_form.tables(chunks, converter, self._timed)
            return
        for chunk in chunks:
            table = converter.table(chunk)
            if self._timed and table.times is not None:
                table = table[~np.isnan(table.times)]
            yield table

    def cells(self) -> Chunk | None:
        """The table as it is written, or None unless each line makes one row.

        It also has what is not read: lines without numbers, and cells under no name.
        """
        if self.rows is None:
            return None
        notes = Notes(keeps_cells=True)
        lines: list[int] = []
        columns: dict[str, list[Cell]] = {name: [] for name in self.columns}
        for chunk in self._source.chunks(notes):
            lines.extend(chunk.lines)
            for name, cells in columns.items():
                cells.extend(chunk.cells(name))
        written = Chunk(lines, dict(columns)).with_cells(notes.left_out)
        self._limits.check(rows=len(written.lines))
        return written

    def read(self, progress: Callable[[int], object] = lambda rows: None) -> Table:
        """All the rows at once, with how the file was read."""
        parts = []
        rows = 0
        for part in self.tables():
            parts.append(part)
            rows += len(part)
            progress(rows)
        table = Table.join(parts)
        findings = self._notes.findings + ([] if self.layout.tag else _running_numbers(table))
        roles = self.layout.roles(self.columns)
        return replace(table, warnings=self.warnings, findings=findings, roles=roles)


class ExportReader(Reader):
    """A file from `nearwise export`, in which there is nothing to guess."""

    def __init__(self, export: Export, limits: FileLimits) -> None:
        self._export = export
        self._limits = limits
        self._notes = Notes()
        self._period = 0
        self._timed = False
        self.lines = export.lines
        self.layout = export.layout
        self.columns = export.columns

    def tables(self) -> Iterator[Table]:
        return self._tables(self._export.tables())

    def cells(self) -> None:
        """Its values are exact as they are read."""


def _with_known(options: ReadOptions, known: ReadOptions, columns: Collection[str]) -> ReadOptions:
    """Add what is known of the columns that the file has, and that no option speaks of."""
    free = set(columns) - names.mentioned(options, columns) - {"label", "id"}
    levels = (free | {"auto"}).intersection(known.categorical or ())
    return replace(
        options,
        feature=[*(options.feature or ()), *(free - levels).intersection(known.feature or ())],
        categorical=[*(options.categorical or ()), *levels],
        target=options.target or known.target,
        asset=options.asset or known.asset,
    )


def _running_numbers(table: Table) -> list[Finding]:
    """Columns that hardly ever fall, or that count up by one and start again."""
    if len(table) < 20:
        return []
    steps = np.diff(table.values, axis=0)
    rises = (steps > 0).sum(0)
    falls = (steps < 0).sum(0)
    counts = (steps == 1).mean(0) > 0.95
    found = list(compress(table.names, counts | (rises > np.maximum(1, 50 * falls))))
    if not found:
        return []
    message = (
        f"These columns rise with the rows, as a clock or a counter does: {quoted(*found)}. "
        "They tell when a row came, not what it is like, and can mislead the result. "
        f"To leave them out, set `ignore={','.join(found[:8])}`."
    )
    return [Finding("running_number", message, [{"ignore": found}, {"meta": found}])]


@contextmanager
def open_table(
    stream: IO[bytes],
    options: ReadOptions = DETECT,
    *,
    timed: bool | None = False,
    limits: FileLimits = UNLIMITED,
    progress: Callable[[int], object] = lambda lines: None,
    known: ReadOptions = DETECT,
) -> Iterator[Reader]:
    """Survey a seekable file, telling `progress` how many lines are done.

    With `timed`, as for a monitor, every row has a time. Without, a time is meta, and `times`
    has NaN where a row's cannot be read. None means timed if the file has a column of times.
    `known` gives the `feature`, `categorical` and `target` of the model that the rows are for.
    """
    if options.timezone:
        parse_zone(options.timezone)
    notes = Notes()
    with ExitStack() as stack:
        if timed is False and (export := Export.of(stream, options, known, limits)):
            yield ExportReader(export, limits)
            return
        source = open_source(stream, options, limits.before_layout(), notes, stack)
        yield Reader(source, options, timed, limits, notes, progress, known)

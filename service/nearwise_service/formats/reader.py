"""The one reader. It goes through a file twice, so that no guess rests on the first rows alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import chain, compress
from typing import IO

import numpy as np

from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.columns.convert import Converter
from nearwise_service.formats.columns.pivot import LongForm
from nearwise_service.formats.columns.roles import Layout, assign_roles
from nearwise_service.formats.columns.survey import Profile
from nearwise_service.formats.limits import Limits
from nearwise_service.formats.sources import Source, open_source
from nearwise_service.formats.table import Chunk, FormatError, Notes, Table
from nearwise_service.formats.times.zones import parse_zone

DETECT = ReadOptions()
UNLIMITED = Limits()


class Reader:
    """A surveyed file. `lines` counts its lines of data."""

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        timed: bool | None,
        limits: Limits,
        notes: Notes,
        progress: Callable[[int], object],
    ) -> None:
        self._source, self._options = source, options
        self._limits, self._notes = limits, notes
        self._profiles: dict[str, Profile] = defaultdict(Profile)
        self.lines = 0
        chunks = source.chunks(notes)
        top = next(chunks, None)
        if not (top and top.columns):
            raise FormatError("The file has no rows of data.")
        counter = None
        for chunk in chain([top], chunks):
            self.lines += len(chunk.lines)
            for name, cells in chunk.columns.items():
                self._profiles[name].add(cells, chunk.lines)
            limits.before_layout().check(rows=self.lines, columns=len(self._profiles))
            if self.lines > limits.rows:
                counter = counter or _LongFormCounter(self._long_form_so_far(top, timed), limits)
                counter.add(chunk)
            progress(self.lines)
        # A file of one chunk, as a batch from a live source is, need not be parsed again.
        self._only = top if self.lines == len(top.lines) else None
        self.layout = assign_roles(self._profiles, top, options, source.separator, timed, notes)
        self._timed = timed is not False and bool(self.layout.time)
        if not self.layout.tag:
            limits.check(rows=self.lines, columns=len(self.layout.numbers))

    def _long_form_so_far(self, top: Chunk, timed: bool | None) -> Layout:
        """Only long form may have more lines than rows, so any other file is refused at once."""
        # Whatever the rest of the file has yet to settle makes no difference to its form.
        options = replace(self._options, dayfirst=True, decimal="point", timezone="UTC")
        layout = Layout()
        with suppress(FormatError):
            layout = assign_roles(self._profiles, top, options, ",", timed, Notes())
        if not layout.tag:
            self._limits.check(rows=self.lines)
        return layout

    @property
    def columns(self) -> list[str]:
        return list(self._profiles)

    @property
    def warnings(self) -> list[str]:
        """Complete once `tables` has run to its end."""
        return self._notes.messages()

    def tables(self) -> Iterator[Table]:
        """The rows in parts of bounded size, which all have the same columns."""
        rows = 0
        for table in self._converted():
            rows += len(table)
            self._limits.check(rows=rows, columns=len(table.names))
            if len(table):
                yield table
        if not rows:
            raise FormatError("No row of the file has a time.")

    def _converted(self) -> Iterator[Table]:
        strict = self._timed or bool(self.layout.tag)
        converter = Converter(
            self.layout, self._profiles, self._options.missing or (), self._notes, strict=strict
        )
        chunks = iter([self._only]) if self._only else self._source.chunks(Notes())
        if self.layout.tag:
            long_form = LongForm(self.layout, self._limits, self._notes)
            yield from long_form.tables(chunks, converter, self._timed)
            return
        for chunk in chunks:
            table = converter.table(chunk)
            yield _with_times_only(table) if strict else table

    def read(self) -> Table:
        """All the rows at once."""
        return Table.join(list(self.tables()), self.warnings)


class _LongFormCounter:
    """Counts the times and the tags in long form, to refuse too many before any are sorted."""

    def __init__(self, layout: Layout, limits: Limits) -> None:
        self._limits = limits
        self._seen: list[tuple[list[str], set[int]]] = [
            (names, set()) for names in (layout.time_columns, layout.tag)
        ]

    def add(self, chunk: Chunk) -> None:
        for names, seen in self._seen:
            seen.update(
                map(hash, zip(*(chunk.columns.get(name, ()) for name in names), strict=False))
            )
        times, tags = (len(seen) for _, seen in self._seen)
        self._limits.check(rows=times)
        self._limits.before_layout().check(columns=tags)


def _with_times_only(table: Table) -> Table:
    assert table.times is not None
    kept = ~np.isnan(table.times)
    if kept.all():
        return table
    labels, ids = (items and list(compress(items, kept)) for items in (table.labels, table.ids))
    return Table(table.names, table.values[kept], labels, ids, table.times[kept])


@contextmanager
def open_table(
    stream: IO[bytes],
    options: ReadOptions = DETECT,
    *,
    timed: bool | None = False,
    limits: Limits = UNLIMITED,
    progress: Callable[[int], object] = lambda lines: None,
) -> Iterator[Reader]:
    """Survey a seekable file, telling `progress` how many lines are done.

    With `timed`, as for a monitor, every row has a time. Without, a time is meta, and `times`
    has NaN where a row's cannot be read. None means timed if the file has a column of times.
    """
    if options.timezone:
        parse_zone(options.timezone)
    notes = Notes()
    with ExitStack() as stack:
        source = open_source(stream, options, limits.before_layout(), notes, stack)
        yield Reader(source, options, timed, limits, notes, progress)


def read_table(
    stream: IO[bytes],
    options: ReadOptions = DETECT,
    *,
    timed: bool = False,
    limits: Limits = UNLIMITED,
) -> Table:
    """Read a whole file into memory."""
    with open_table(stream, options, timed=timed, limits=limits) as reader:
        return reader.read()

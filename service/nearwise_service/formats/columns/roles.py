"""Gives each column its role, from the survey and the options."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile

from nearwise.data.messages import quoted
from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.columns import names, quality, series
from nearwise_service.formats.columns.survey import Profile, Survey
from nearwise_service.formats.table import Finding, FormatError, Notes
from nearwise_service.formats.times.columns import find_time
from nearwise_service.formats.times.format import DateOrderError, TimeFormat

LIKE_MISSING = {-200, -999, -999.9, -9999, -9999.9, -99999, -32768}
MOST_LEVELS = 50

_LIST = re.compile(r"\d+(, ?\d+)+")
_ONE_CODE = re.compile(r"\d+(\.0+)?")
_CODES = re.compile(r"[1-9]\d\d([, ][1-9]\d\d)*")


@dataclass
class Layout:
    """The columns by role.

    `numbers` maps each numeric column to its decimal mark, and `quality` each column of ratings
    to those that it rates.
    `target_mark` is the decimal mark of the labels, if they are numbers. `tag` is empty, but for
    long form, in which each line holds one tag.
    """

    label: str | None = None
    target_mark: str | None = None
    id: str | None = None
    asset: str | None = None
    time_columns: list[str] = field(default_factory=list)
    time: TimeFormat | None = None
    tag: list[str] = field(default_factory=list)
    quality: dict[str, list[str]] = field(default_factory=dict)
    numbers: dict[str, str] = field(default_factory=dict)
    booleans: list[str] = field(default_factory=list)
    categories: list[str] = field(default_factory=list)
    meta: list[str] = field(default_factory=list)

    def roles(self, columns: list[str]) -> dict[str, str]:
        """Each column's role, in the file's order."""
        groups: dict[str, Iterable[str | None]] = {
            "id": [self.id],
            "asset": [self.asset],
            "label": [self.label],
            "time": self.time_columns,
            "tag": self.tag,
            "quality": self.quality,
            "value" if self.tag else "feature": self.numbers,
            "category": self.categories,
            "meta": self.meta,
        }
        found = {name: role for role, group in groups.items() for name in group}
        return {name: found.get(name, "ignored") for name in columns}


class RoleFinder:
    """Gives the roles that the options name, and then guesses the rest.

    Each step takes its columns out of `_free`. `timed` is as for `open_table`.
    """

    def __init__(
        self, survey: Survey, options: ReadOptions, timed: bool | None, notes: Notes
    ) -> None:
        profiles = self._profiles = survey.profiles
        self._sample = survey.sample
        self._options = options
        self._timed = timed
        self._notes = notes
        self._for_model = timed is False
        self._given = {role: names.listed(role, options, profiles) for role in names.LIST_ROLES}
        self._mentioned = names.mentioned(options, profiles)
        taken = Counter(name for columns in self._given.values() for name in set(columns))
        if twice := [name for name in taken if taken[name] > 1]:
            raise FormatError(f"The options give two roles to {quoted(*twice)}. Leave one out.")
        self._free = {name: found for name, found in profiles.items() if name not in taken}
        self._layout = Layout()
        # Titles are no data, and count only if they tell series apart.
        self._titles = {
            name: self._free.pop(name)
            for name in names.SECTIONS
            if name in self._free and name not in self._mentioned
        }
        if names.SECTION_NAME in taken:
            self._titles.clear()

    def find(self, separator: str) -> Layout:
        layout = self._layout
        free = self._free
        layout.asset = self._take_asset()
        layout.label = self._take("label")
        layout.id = self._take_id()
        self._take_time()
        numeric = self._take_long_form()
        if not numeric:
            self._drop_empty_and_index()
            self._take_quality([*self._given["feature"], *self._numeric(separator)])
            self._take_categories(separator)
            wanted = {*self._given["feature"], *self._numeric(separator)}
            numeric = [name for name in self._profiles if name in wanted]
        for name, found in free.items():
            if found.mixes_units and not layout.tag:
                if not (self._for_model and numeric):
                    raise FormatError(_differing_units(name, found))
                self._notes.say(_differing_units(name, found))
        if not (numeric or layout.categories):
            remedy = " If they hold categories, set `categorical=auto`." if self._for_model else ""
            raise FormatError(
                f"No column of numbers is left among {quoted(*names.written(self._profiles))}. "
                f"If the cells are cut wrongly, set `separator=X`.{remedy}"
            )
        self._read_as_numbers(numeric, separator)
        self._place_rest([name for name in free if name not in numeric and free[name].filled])
        return layout

    def _take(self, role: str) -> str | None:
        """The column that was named for the role, or else the one that bears its name."""
        if given := getattr(self._options, role):
            name: str | None = names.require(role, given, self._free)
        else:
            name = names.lookup(role, [name for name in self._free if name not in self._mentioned])
        if name is not None:
            del self._free[name]
        return name

    def _take_asset(self) -> str | None:
        wanted = self._options.asset
        if not wanted:
            return None
        offers = [f"`asset={name}`" for name, found in self._free.items() if found.texts]
        if offers and names.lookup(wanted, self._free) is None:
            raise FormatError(
                f"The file has no column {quoted(wanted)}. To say which one names the units, "
                f"set {' or '.join(offers[:5])}."
            )
        return self._take("asset")

    def _take_id(self) -> str | None:
        """A column named id holds ids only if they tell rows apart. Id is also a current."""
        if not (self._for_model or self._options.id):
            return None
        name = self._take("id")
        if name is None or self._options.id:
            return name
        found = self._profiles[name]
        share = self._sample.distinct_share(name)
        is_text = found.texts or not found.is_numeric
        if (is_text and share > 0.5) or (found.whole and share > 0.9):
            return name
        self._notes.say(
            f"{quoted(name)} repeats or has decimals, so it is not taken for the rows' ids. "
            f"If it is, set `id={name}`."
        )
        self._free[name] = found
        return None

    def _take_time(self) -> None:
        layout = self._layout
        free = self._free
        options = self._options
        parts = find_time(free, self._sample, options.time, not self._for_model, self._notes)
        layout.time_columns = list(dict.fromkeys(parts.values()))
        if parts:
            try:
                layout.time = TimeFormat(parts, free, options, self._notes)
            except FormatError as error:
                if not self._for_model:
                    raise
                message = f"Times are kept as they are written. {error}"
                self._notes.say(message)
                if isinstance(error, DateOrderError):
                    self._notes.findings.append(Finding("ambiguous_dates", message, error.fixes))
        elif self._timed:
            raise FormatError(
                f"None of the columns {quoted(*free)} holds times. "
                "Name it with `time=NAME`, or add one."
            )
        for name in layout.time_columns:
            del free[name]

    def _take_long_form(self) -> list[str]:
        """The columns of values, if each line holds one tag. Series are never mixed."""
        options = self._options
        free = self._free
        ratings = quality.of_columns(free, timed=True)
        others = {
            name: found
            for name, found in free.items()
            if found.filled and name not in ratings and not quality.is_for_lines(name, found)
            if not self._is_index(name)
        }
        numeric = [name for name in others if free[name].is_numeric]
        if options.tag:
            tags = names.require_list("tag", options.tag, free)
        else:
            tags = [name for name in others if names.key(name) in names.TAG]
            tags = sorted(tags, key=lambda name: (name in numeric, names.key(name) == "name"))[:1]
            tags = tags if self._is_long(tags, numeric, by_name=True) else []
        telling = self._telling_columns(others, tags)
        if not tags and len(telling) == 1 and self._is_long(telling, numeric, by_name=False):
            tags, telling = telling, []
        if options.value and not (tags or telling):
            tags = [name for name in others if free[name].texts][:1]
        values = self._values(numeric, [*tags, *telling])
        if telling and (tags or not self._for_model):
            raise FormatError(self._several_series(telling, tags, values))
        is_asked = options.tag or options.value
        if not (tags and values and self._layout.time) or set(values) & set(tags):
            if is_asked:
                raise FormatError(
                    "One tag a line needs three columns that can be read. "
                    "Name them with `time=NAME`, `tag=NAME` and `value=NAME`."
                )
            return []
        values = values if is_asked else values[:1]
        self._layout.tag = list(dict.fromkeys(tags))
        self._layout.id = None
        for name in self._layout.tag:
            free.pop(name, None)
        self._check_tags_have_one_unit()
        remedy = "" if is_asked else f" If that is wrong, set `feature={values[0]}`."
        self._notes.say(
            f"Each line is read as one tag, named in {quoted(*tags)}, with its value in "
            f"{quoted(*values)}.{remedy}"
        )
        self._take_quality(values)
        return values

    def _several_series(self, telling: list[str], tags: list[str], values: list[str]) -> str:
        message = (
            f"The file holds several series, which {quoted(*telling)} tells apart. To give "
            f"each a tag, set `tag={','.join(telling + tags)}` and "
            f"`value={','.join(values[:20]) or 'NAME'}`. If the lines are all one series, set "
            f"`ignore={','.join(telling)}`; a second value for one time is then left out."
        )
        first = telling[0]
        if self._profiles[first].is_numeric and not names.names_series(first):
            message += f" {names.if_measured(first)}"
        if self._for_model or len(telling) > 1:
            return message
        fleet = f"If each is a like unit, send the file to a fleet, with `asset={first}`."
        return f"{message} {fleet}"

    def _values(self, numeric: list[str], tags: list[str]) -> list[str]:
        if self._options.value:
            return names.require_list("value", self._options.value, self._free)
        values = [name for name in numeric if name not in tags]
        return [name for name in values if names.key(name) in names.VALUE][:1] or values

    def _telling_columns(self, others: dict[str, Profile], tags: list[str]) -> list[str]:
        layout = self._layout
        columns = {name: found for name, found in others.items() if name not in tags}
        if self._for_model and not tags:
            # Its rows stay apart anyway, and a depth is one of their features.
            columns = {
                name: found
                for name, found in columns.items()
                if (found.whole or found.is_text) and not self._sample.is_merged(name)
            }
        else:
            columns |= self._titles
            if layout.time and not tags and self._times_repeat():
                # A 'Status' without any known rating may name the series too.
                columns |= {
                    name: found
                    for name, found in self._free.items()
                    if found.is_text and not quality.Ratings(name, found).is_known
                }
        if layout.label and not (self._for_model or self._options.label):
            columns[layout.label] = self._profiles[layout.label]
        for name in self._values([], []):
            columns.pop(name, None)
        # A model keeps such a column in its rows, unless the lines are to be gathered by time.
        if not layout.time or (self._for_model and not (tags or self._times_repeat())):
            return []
        return series.telling_columns(self._sample, layout.time, columns, [*self._asset, *tags])

    def _is_long(self, tags: list[str], numeric: list[str], *, by_name: bool) -> bool:
        """Whether each line holds one tag's value, by the names or else by the shape."""
        layout = self._layout
        values = self._values(numeric, tags)
        if not (tags and values and layout.time) or self._given["feature"] or layout.label in tags:
            return False
        if self._options.value:
            return True
        tag = names.key(tags[0])
        is_value = names.key(values[0]) in names.VALUE
        named = tag in names.TAG and is_value
        alone = {*numeric} <= {*tags, values[0]}
        if self._for_model:
            # Lines that have a label, an id or a text of their own are rows as they stand.
            texts = [name for name, found in self._free.items() if found.texts and name not in tags]
            own = [*filter(None, [layout.label]), *([] if named else texts)]
            if self._options.id or (layout.id and not named) or self._count(*own) > self._count():
                return False
        if by_name:
            return named and (tag.startswith(("tag", "var")) or (alone and not self._for_model))
        return named or (alone and (is_value or self._times_repeat()))

    @property
    def _asset(self) -> list[str]:
        return [self._layout.asset] if self._layout.asset else []

    def _times_repeat(self) -> bool:
        return self._count() < 0.6 * len(self._sample.lines)

    def _count(self, *columns: str) -> int:
        """How many lines of the sample differ in their time or in these columns."""
        cells = map(self._sample.cells, [*self._layout.time_columns, *self._asset, *columns])
        return len(set(zip(*cells, strict=True)))

    def _check_tags_have_one_unit(self) -> None:
        tags = list(zip(*map(self._sample.cells, self._layout.tag), strict=True))
        for name in (name for name in self._free if names.key(name) in names.UNIT):
            pairs = {pair for pair in zip(tags, self._sample.cells(name), strict=True) if pair[1]}
            if len(dict(pairs)) < len(pairs):
                raise FormatError(
                    f"The units differ within a tag, going by {quoted(name)}. Export each tag in "
                    f"one unit, or set `tag={','.join([name, *self._layout.tag])}`."
                )

    def _take_quality(self, values: list[str]) -> None:
        layout = self._layout
        free = self._free
        pairs = quality.of_columns(free, timed=bool(layout.time_columns))
        layout.quality = {rating: [value] for rating, value in pairs.items()}
        values = [name for name in values if name not in pairs]
        of_lines = [n for n in free if n not in pairs and quality.is_for_lines(n, free[n])]
        if layout.tag:
            of_lines = [name for name in of_lines if name not in values]
        elif self._for_model:
            of_lines = []  # A line's quality is then more likely that of the product.
        else:
            alone = len(set(values) - set(of_lines)) == 1
            of_lines = [n for n in of_lines if quality.rates_line(n, free[n], of_one_value=alone)]
        layout.quality |= {name: [n for n in values if n not in of_lines] for name in of_lines}
        is_rated = any(quality.Ratings(name, free[name]).is_known for name in of_lines)
        for name, rated in layout.quality.items():
            found = free.pop(name)
            ratings = quality.Ratings(name, found)
            if ratings.is_known or self._options.good_quality:
                message = f"{quoted(name)} is read as the quality of {quoted(*rated)}. "
                self._notes.count("rating", message + f"If it is not, set `{_undo(name, found)}`.")
            elif ratings.unknown_codes and not is_rated:
                codes = ratings.unknown_codes[:4]
                choices = " or ".join(f"`good_quality={code}`" for code in codes)
                raise FormatError(
                    f"Sources differ on which of the codes in {quoted(name)} mark a good value. "
                    f"Set {choices}. If it holds no qualities, set `ignore={name[:200]}`."
                )
            elif found.levels - {"0"}:
                self._notes.say(f"The codes in {quoted(name)} are not known, and rate no value.")

    def _drop_empty_and_index(self) -> None:
        for name, found in list(self._free.items()):
            if not found.filled:
                del self._free[name]
                if not names.PLACEHOLDER.fullmatch(name):
                    message = f"The column {quoted(name)} is empty, and is left out."
                    self._notes.count("empty", message)
            elif self._is_index(name):
                del self._free[name]
                self._notes.count(
                    "index",
                    f"The column {quoted(name)} is taken for row numbers, and left out. "
                    + names.if_measured(name),
                )

    def _is_index(self, name: str) -> bool:
        """Whether the column numbers the rows."""
        found = self._profiles[name]
        key = names.key(name)
        if not (found.whole and found.numbers == found.filled):
            return False
        if name == "NO":  # Also nitric oxide.
            return found.steps <= {1} and bool(found.high - found.low + 1 == found.numbers > 1)
        if names.PLACEHOLDER.fullmatch(name):
            return found.steps <= {1} or name in takewhile(
                names.PLACEHOLDER.fullmatch, self._profiles
            )
        if key not in {*names.INDEX, "id"} or found.low < 0:
            return bool(names.FRAME_INDEX.fullmatch(name))
        # A table's keys stay distinct when its rows are shuffled, as a current, Id, may.
        is_key = name == "index" or (key == "id" and found.numbers >= 20)
        is_counted = found.steps <= {1} or found.steps == {-1}
        is_placed = key == "id" or name == next(iter(self._profiles))
        return is_placed and (is_counted or (is_key and self._sample.distinct_share(name) > 0.9))

    def _take_categories(self, separator: str) -> None:
        if not self._for_model:
            return
        numeric = self._numeric(separator)
        few = [
            name
            for name, found in self._free.items()
            # Among a few whole numbers, a level like '5more' is no failed measurement.
            if name not in numeric or (found.whole and 10 * found.texts > found.numbers)
            if not found.is_boolean and 2 * (found.stamps + found.clocks) < found.filled
            if len(set(self._sample.cells(name))) <= min(MOST_LEVELS, len(self._sample.lines) / 2)
        ]
        if "auto" not in (self._options.categorical or ()):
            if few := [name for name in few if name not in numeric]:
                message = (
                    f"Text of few values can be learned from: {quoted(*few)}. "
                    "To use it as categories, set `categorical=auto`."
                )
                self._notes.findings.append(Finding("text_column", message, [{"categorical": few}]))
            few = []
        elif few:
            self._notes.say(f"Text of few values is read as categories: {quoted(*few)}.")
        for name in few:
            del self._free[name]
        wanted = {*few, *self._given["categorical"]}
        self._layout.categories = [name for name in self._profiles if name in wanted]

    def _numeric(self, separator: str) -> list[str]:
        free = self._free
        has_points = separator == "," and any(found.marks == {"."} for found in free.values())
        return [
            name
            for name, found in free.items()
            if found.is_numeric or found.is_boolean
            if not _holds_lists(found, has_points, self._options.decimal)
        ]

    def _read_as_numbers(self, numeric: list[str], separator: str) -> None:
        layout = self._layout
        options = self._options
        notes = self._notes
        target = [layout.label] if layout.label and options.target == "number" else []
        marks = {mark for name in numeric + target for mark in self._profiles[name].marks}
        for name in numeric + target:
            found = self._profiles[name]
            if found.mixes_units:
                raise FormatError(_differing_units(name, found))
            if name in target and found.texts + found.stamps > found.numbers + found.units.total():
                raise FormatError(
                    f"The target {quoted(name)} holds text. For classes, set `target=label`."
                )
            layout.numbers[name] = _decimal_mark(name, found, marks, options, separator, notes)
            if found.marks == {","} and separator == "," and not options.decimal:
                notes.count(
                    "comma",
                    f"The commas in {quoted(name)} are read as decimal marks. "
                    f"If they part lists, set `ignore={name}`.",
                )
            if unit := found.unit:
                notes.say(f"The numbers in {quoted(name)} are read without their {quoted(unit)}.")
            if found.low in LIKE_MISSING and not options.missing:
                notes.count(
                    ("code", found.low),
                    f"{found.low:g} counts as a number in {quoted(name)}. "
                    f"If it stands for no value, set `missing={found.low:g}`.",
                )
            # In long form, a switch shares the column of values with the other tags.
            if found.is_boolean or (layout.tag and found.booleans):
                layout.booleans.append(name)
        layout.target_mark = layout.numbers.pop(target[0]) if target else None
        if layout.booleans:
            notes.say(f"True and false are read as 1 and 0 in {quoted(*layout.booleans)}.")

    def _place_rest(self, rest: list[str]) -> None:
        """A model keeps the other columns as meta, and a monitor leaves them out."""
        layout = self._layout
        notes = self._notes
        for name in rest:
            if self._free[name].is_numeric and not layout.tag:
                notes.say(
                    f"The cells of {quoted(name)} seem to be lists, so it is taken for text. "
                    + names.if_measured(name)
                )
        if self._for_model and not layout.tag:
            unread_times = [] if layout.time else layout.time_columns
            layout.meta = [*unread_times, *rest, *self._given["meta"]]
            if kept := [*layout.time_columns, *rest]:
                notes.say(
                    "Columns kept as meta, since they hold times or text, not numbers: "
                    f"{quoted(*kept)}."
                )
        elif rest:
            why = "beside the tag and its value" if layout.tag else "as they hold text, not numbers"
            notes.say(f"Columns left out, {why}: {quoted(*rest)}.")


def _holds_lists(found: Profile, has_points: bool, decimal: str | None) -> bool:
    """A cell like 1,2 is a list beside 1,2,3, or where only points mark other decimals.

    So is 101,205,307, if no cell of several groups has one that is shorter or starts with 0.
    """
    has_commas = any("," in cell for cell in found.levels - found.words)
    if decimal != "comma" and has_commas and any(map(_LIST.fullmatch, found.words)):
        return True
    # No number starts with 001, so such a cell may be anything.
    cells = [cell for cell in found.levels if re.match(r"(?!0\d\d\b)\d", cell)]
    grouped = [cell for cell in cells if not _ONE_CODE.fullmatch(cell)]
    if grouped and not decimal and all(map(_CODES.fullmatch, grouped)):
        is_beside_one = len(grouped) < len(cells) and all(map(_CODES.fullmatch, cells))
        if max(map(len, grouped)) > len("101,205") or (has_points and is_beside_one):
            return True
    return decimal != "comma" and has_points and found.marks == {","}


def _undo(name: str, found: Profile) -> str:
    """The option that keeps a column from being given a role."""
    return f"{'feature' if found.is_numeric else 'ignore'}={name[:200]}"


def _differing_units(name: str, found: Profile) -> str:
    units = quoted(*found.units) + " and none" * bool(found.numbers)
    return (
        f"The units differ in {quoted(name)}: {units}. Export it in one unit, "
        f"or set `ignore={name}`."
    )


def _decimal_mark(
    name: str, found: Profile, in_file: set[str], options: ReadOptions, separator: str, notes: Notes
) -> str:
    """It matters only for text like 1,234. The column's other cells decide, or else the file's."""
    if options.decimal:
        return "," if options.decimal == "comma" else "."
    if len(found.marks) == 1:
        return next(iter(found.marks))
    if not (doubt := found.examples.get("either mark")):
        return "."
    where = f"Line {doubt.line}, column {quoted(name)}: {quoted(doubt.text)}"
    if len(in_file) == 1:
        mark = next(iter(in_file))
        if mark not in doubt.text:
            notes.count(
                "thousands",
                f"{where} is read as thousands, going by the other columns. "
                f"If it is a list, set `ignore={name}`.",
            )
        return mark
    if "." in doubt.text and not found.marks and separator != ";":
        if separator != "," or in_file:
            notes.count("point", f"{where} is read with decimals. If wrong, set `decimal=comma`.")
        return "."
    raise FormatError(
        f"{where} may have decimals or thousands, and the other numbers do not tell. "
        "Set `decimal=comma` or `decimal=point`."
    )

"""Gives each column its role, from the survey and the options."""

from dataclasses import dataclass, field
from itertools import takewhile

from nearwise._inputs.messages import quoted
from nearwise_service.file_options import ReadOptions
from nearwise_service.formats.columns import names, quality
from nearwise_service.formats.columns.survey import Profile
from nearwise_service.formats.table import Chunk, FormatError, Notes
from nearwise_service.formats.times.format import TimeFormat, find_time

LIKE_MISSING = {-200, -999, -999.9, -9999, -9999.9, -99999, -32768}


@dataclass
class Layout:
    """`numbers` maps each numeric column to its decimal mark, and `quality` to its rating's column.

    `tag` is empty, but for long form.
    """

    label: str | None = None
    id: str | None = None
    time_columns: list[str] = field(default_factory=list)
    time: TimeFormat | None = None
    tag: list[str] = field(default_factory=list)
    quality: dict[str, str] = field(default_factory=dict)
    numbers: dict[str, str] = field(default_factory=dict)
    booleans: list[str] = field(default_factory=list)
    meta: list[str] = field(default_factory=list)


def assign_roles(
    profiles: dict[str, Profile],
    top: Chunk,
    options: ReadOptions,
    separator: str,
    timed: bool | None,
    notes: Notes,
) -> Layout:
    """`top` is the first chunk of the file."""
    everything = list(profiles)
    ignored = {
        name
        for text in options.ignore or ()
        for name in names.require_list("ignore", text, everything)
    }
    free = {name: found for name, found in profiles.items() if name not in ignored}
    layout = Layout(label=_take("label", options, free), id=_take("id", options, free))
    # A monitor has no use for ids, and text under 'id' may name the tags.
    if timed is not False and layout.id and not options.id and profiles[layout.id].texts:
        free[layout.id] = profiles[layout.id]
    _assign_time(layout, free, options, timed, notes)
    value = _assign_long_form(layout, free, top, options, notes)
    if value:
        numeric = [value]
    else:
        _assign_quality(layout, free, notes)
        _drop_empty_and_index(free, everything, notes)
        numeric = [name for name in free if free[name].is_numeric or free[name].is_boolean]
    if not numeric:
        raise FormatError(
            f"No column of numbers is left among {quoted(*everything)}. "
            "If the cells are cut wrongly, set `separator=X`."
        )
    _assign_numbers(layout, {name: free[name] for name in numeric}, options, separator, notes)
    rest = [name for name in free if name not in layout.numbers and free[name].filled]
    if timed is not False or value:
        named = [name for name in rest if free[name].texts]
        if named and not value and (len(numeric) == 1 or _times_repeat(layout, top)):
            notes.say(
                f"If each line holds the tag that {quoted(named[0])} names, "
                "set `tag=NAME` and `value=NAME`."
            )
        if rest:
            reason = "beside the tag and its value" if value else "as they hold text, not numbers"
            notes.say(f"Columns left out, {reason}: {quoted(*rest)}.")
    elif rest or layout.time_columns:
        layout.meta = rest if layout.time else [*layout.time_columns, *rest]
        kept = quoted(*layout.time_columns, *rest)
        notes.say(f"Columns kept as meta, since they hold times or text, not numbers: {kept}.")
    return layout


def _times_repeat(layout: Layout, top: Chunk) -> bool:
    return layout.time is not None and len(set(layout.time.texts(top))) < 0.6 * len(top.lines)


def _take(role: str, options: ReadOptions, free: dict[str, Profile]) -> str | None:
    """The column that was named for the role, or else the one that bears its name."""
    claimed = [options.label, options.id, options.time, options.tag, options.value]
    if given := getattr(options, role):
        name: str | None = names.require(role, given, list(free))
    elif role in ",".join(filter(None, claimed)).casefold().split(","):
        return None
    else:
        name = names.lookup(role, list(free))
    if name is not None:
        del free[name]
    return name


def _assign_time(
    layout: Layout, free: dict[str, Profile], options: ReadOptions, timed: bool | None, notes: Notes
) -> None:
    parts = find_time(free, options.time, timed is not False)
    layout.time_columns = list(dict.fromkeys(parts.values()))
    if parts:
        try:
            layout.time = TimeFormat.detect(parts, free, options, notes)
        except FormatError as error:
            if timed is not False:
                raise
            notes.say(f"Times are kept as they are written. {error}")
    elif timed:
        raise FormatError(
            f"None of the columns {quoted(*free)} holds times. "
            "Name it with `time=NAME`, or add one."
        )
    if len(parts.keys() - {"date", "clock"}):
        notes.say(f"Times are put together from {quoted(*layout.time_columns)}.")
    for name in layout.time_columns:
        del free[name]


def _assign_numbers(
    layout: Layout, numeric: dict[str, Profile], options: ReadOptions, separator: str, notes: Notes
) -> None:
    marks = {mark for found in numeric.values() for mark in found.marks}
    for name, found in numeric.items():
        layout.numbers[name] = _decimal_mark(name, found, marks, options, separator, notes)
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
    if layout.booleans:
        notes.say(f"True and false are read as 1 and 0 in {quoted(*layout.booleans)}.")


def _assign_quality(layout: Layout, free: dict[str, Profile], notes: Notes) -> None:
    for value, rating in quality.of_columns(free).items():
        if value in free:
            layout.quality[value] = rating
            del free[rating]
            notes.count("rating", f"{quoted(rating)} is read as the quality of {quoted(value)}.")


def _assign_long_form(
    layout: Layout, free: dict[str, Profile], top: Chunk, options: ReadOptions, notes: Notes
) -> str | None:
    """The column of values, if each line holds one tag."""
    rating = quality.of_lines(free)
    others = {name: found for name, found in free.items() if name != rating and found.filled}
    numeric = [
        name for name in others if others[name].is_numeric and names.key(name) not in names.INDEX
    ]
    tags = [name for name in others if names.key(name) in names.TAG]
    tags.sort(key=lambda name: (name in numeric, names.key(name) == "name"))
    tags += [name for name in others if others[name].texts]
    values = [name for name in numeric if names.key(name) in names.VALUE] + numeric
    tags = names.require_list("tag", options.tag, list(free)) if options.tag else tags[:1]
    values = [name for name in values if name not in tags]
    value = (
        names.require("value", options.value, list(free))
        if options.value
        else next(iter(values), None)
    )
    asked = options.tag or options.value
    if not (tags and value and layout.time) or value in tags:
        if asked:
            raise FormatError(
                "One tag a line needs three columns that can be read. "
                "Name them with `time=NAME`, `tag=NAME` and `value=NAME`."
            )
        return None
    alone = {*numeric} <= {*tags, value}
    if not (asked or _is_long(layout.time.texts(top), top, tags[0], value, alone=alone)):
        return None
    layout.tag, layout.id = list(dict.fromkeys(tags)), None
    for name in layout.tag:
        del free[name]
    notes.say(
        f"Each line is read as one tag, named in {quoted(*tags)}, with its value in "
        f"{quoted(value)}." + ("" if asked else f" If that is wrong, set `ignore={tags[0][:60]}`.")
    )
    if rating and rating != value and (found := free.pop(rating, None)):
        layout.quality[value] = rating
        if not quality.is_known(rating, found) and found.low != found.high:
            notes.say(f"The codes in {quoted(rating)} are not known, so every value is used.")
    return value


def _is_long(times: list[str], top: Chunk, tag: str, value: str, *, alone: bool) -> bool:
    """By the names; or by the shape, in which times repeat, but hardly ever with the same tag."""
    named = names.key(tag) in names.TAG and names.key(value) in names.VALUE
    if named and (alone or names.key(tag).startswith(("tag", "var"))):
        return True
    pairs = set(zip(times, top.columns.get(tag, ()), strict=False))
    return (named or alone) and len(set(times)) < 0.6 * len(times) and len(pairs) > 0.9 * len(times)


def _drop_empty_and_index(free: dict[str, Profile], columns: list[str], notes: Notes) -> None:
    """Leave out empty columns, and a numbering of the rows."""
    leading = set(takewhile(names.is_unnamed, columns))
    for name, found in list(free.items()):
        unnamed = names.is_unnamed(name)
        may_count = unnamed or (name == columns[0] and names.key(name) in names.INDEX)
        is_index = name in leading or names.is_frame_index(name) or (may_count and found.rises)
        # A data frame's index keeps this name when its rows are shuffled, and has no repeats.
        is_index |= name == columns[0] == "index" and found.high - found.low + 1 >= found.numbers
        if not found.filled:
            if not unnamed:
                notes.count("empty", f"The column {quoted(name)} is empty, and is left out.")
        elif is_index and found.numbers == found.filled and found.whole:
            notes.count(
                "index", f"The column {quoted(name)} is taken for row numbers, and left out."
            )
        else:
            continue
        del free[name]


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
            notes.count("thousands", f"{where} is read as thousands, going by the other columns.")
        return mark
    if "." in doubt.text and not found.marks and separator != ";":
        if separator != "," or in_file:
            notes.count("point", f"{where} is read with decimals. If wrong, set `decimal=comma`.")
        return "."
    raise FormatError(
        f"{where} may have decimals or thousands, and the other numbers do not tell. "
        "Set `decimal=comma` or `decimal=point`."
    )

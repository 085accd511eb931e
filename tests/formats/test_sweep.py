"""Ways of saving a table, combined at random, all give the same rows."""

import csv
import gzip
import random

import pytest

from tests.formats.samples import HEADER, assert_clean, rows, saved

TIME_FORMATS = [
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%d %H:%M:%S.%f",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%d %H:%M:%S %z",
    "%Y/%m/%d %H:%M",
    "%d.%m.%Y %H:%M:%S",
    "%d.%m.%y %H:%M",
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%d-%b-%y %H:%M:%S",
    "%b %d, %Y %I:%M %p",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%Y%m%d %H%M%S",
]
TITLES = [
    [],
    [["Mill 4 export"], []],
    [["Site", "North"], ["Interval", "60"], ["Exported", "2025-11-18 09:00"], []],
    [["# written by logger 2.1"], ["# 5 rows"]],
    [["", "drive", "tank", "drive"]],
]


def spell(decimal, thousands):
    marks = str.maketrans({".": decimal, ",": thousands})
    return lambda value: f"{value:,}".translate(marks)


def variant(seed):
    pick = random.Random(seed).choice

    def maybe():
        return pick([True, False, False])

    separator = pick(",;\t|")
    decimal = pick(".,")
    thousands = pick(["", "", " ", "\xa0", "'", "," if decimal == "." else "."])
    time = pick(TIME_FORMATS)
    header, data = list(HEADER), rows(time, spell(decimal, thousands))
    units = ["", "rpm", "m", "%", ""]
    if time.count(" ") == 1 and ":" in time and maybe():
        header, units = ["Date", "Time", *header[1:]], ["", *units]
        data = [[*row[0].split(" "), *row[1:]] for row in data]
    if maybe():
        header, units = [pick(["", "Unnamed: 0", "index", "#"]), *header], ["", *units]
        data = [[str(number), *row] for number, row in enumerate(data)]
    top = [header, units] if maybe() else [header]
    for extra in ([[]], [[""] * len(header)], top, [["# pump restarted"]]):
        if maybe():
            data[2:2] = extra
    table = pick(TITLES) + top + data + pick([[], [], [[], []], [["End of report"]]])
    if maybe():
        width = len(header) + pick([0, 1, 3])
        table = [row + [""] * (width - len(row)) for row in table]
    if maybe():
        table = [[f" {cell}  " for cell in row] for row in table]
    quoting = pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    text = saved(table, separator, pick(["\n", "\r\n", "\r"]), quoting=quoting)
    content = text.encode(pick(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]))
    return gzip.compress(content, mtime=0) if maybe() else content


@pytest.mark.parametrize("seed", range(300))
def test_variant_equals_the_clean_file(seed):
    assert_clean(variant(seed))

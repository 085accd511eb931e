"""Formats other than CSV, and the limits on all."""

import gzip
import io
import json
import sys
import tracemalloc
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearwise_service.extras import MissingExtraError
from nearwise_service.formats import FileLimits, TooLargeError, open_table
from tests.formats.samples import (
    CLEAN,
    HEADER,
    LABELS,
    MOMENTS,
    NAMES,
    VALUES,
    assert_clean,
    read,
    refusal,
    warned,
)

TYPED = [
    [moment.replace(tzinfo=None), *values, label]
    for moment, values, label in zip(MOMENTS, VALUES, LABELS, strict=True)
]
FRAME = pd.DataFrame(TYPED, columns=HEADER)
MEGABYTE = FileLimits(bytes=1 << 20)


def written(write, *before, **options):
    stream = io.BytesIO()
    write(*before, stream, **options)
    return stream.getvalue()


def xlsx(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return written(book.save)


def ipc(table, new=pa.ipc.new_file, **options):
    stream = io.BytesIO()
    with new(stream, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return stream.getvalue()


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def every_format():
    table = pa.Table.from_pandas(FRAME)
    polars = pl.DataFrame(TYPED, schema=HEADER, orient="row")
    zoned = FRAME.assign(time=FRAME.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    nested = [
        {
            "time": moment.timestamp(),
            "features": dict(zip(NAMES, values, strict=True)),
            "label": label,
        }
        for moment, values, label in zip(MOMENTS, VALUES, LABELS, strict=True)
    ]
    return {
        "gzip": gzip.compress(CLEAN.encode()),
        "json lines": FRAME.to_json(orient="records", lines=True, date_format="iso").encode(),
        "json array": FRAME.to_json(orient="records", indent=2, date_format="iso").encode(),
        "json nested": json_lines(nested).encode(),
        "xlsx": written(FRAME.to_excel),
        "xlsx with titles": xlsx(
            Cover=[["Report"]], Data=[["Mill 4"], [], HEADER, [None, "rpm", "m"], *TYPED]
        ),
        "xlsx in two columns": xlsx(
            Data=[["Date", *HEADER], *([row[0].date(), row[0].time(), *row[1:]] for row in TYPED)]
        ),
        "parquet": written(FRAME.to_parquet),
        "parquet gzipped": gzip.compress(written(FRAME.to_parquet)),
        "parquet with a zone": written(zoned.to_parquet),
        "parquet with an index": written(FRAME.set_axis([4, 9, 2, 7, 1]).to_parquet),
        "parquet indexed by time": written(FRAME.set_index("time").rename_axis(None).to_parquet),
        "parquet from polars": written(polars.write_parquet),
        "arrow file": ipc(table, compression="lz4"),
        "arrow stream": ipc(table, pa.ipc.new_stream, compression="zstd"),
        "arrow categories": written(FRAME.astype({"label": "category"}).to_feather),
        "arrow from polars": written(polars.cast({"label": pl.Categorical}).write_ipc),
        "arrow stream from polars": written(polars.write_ipc_stream),
    }


FORMATS = every_format()


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_rows(name):
    assert_clean(FORMATS[name])


@pytest.mark.parametrize("name", ["gzip", "xlsx", "parquet", "arrow file", "arrow stream"])
def test_a_file_that_is_cut_short_is_refused(name):
    assert "cut short" in refusal(FORMATS[name][:-30])


def test_json_rows_may_differ():
    table = read('{"x": 1, "meta": {"n": 2}}\n\n{"y": [NaN, 3], "id": 12345678901234567891}\n')
    assert table.names == ("x", "y.1")
    np.testing.assert_array_equal(table.values, [[1, np.nan], [np.nan, 3]])
    assert table.ids == [None, "12345678901234567891"]
    assert table.meta[0] == {"n": 2}


@pytest.mark.parametrize("line", ["{'x': 1}", "[1]", '{"x": 1', '{"x":' * 100_000])
def test_a_bad_json_line_is_named(line):
    assert "Line 2" in refusal(f'{{"x": 1}}\n{line}\n')


def test_sheets():
    content = xlsx(First=[["x"], [1]], Second=[["y"], [2]])
    assert warned(read(content), "'Second'", "sheet=")
    assert read(content, sheet="second").names == ("y",)
    assert "'First', 'Second'" in refusal(content, sheet="Third")


def test_a_sheet_with_errors_and_numbers_as_text():
    table = read(xlsx(Data=[["x", "label"], [1.234, 1], ["#DIV/0!", 2], ["2,5", True]]))
    np.testing.assert_array_equal(table.values[:, 0], [1.234, np.nan, 2.5])
    assert table.labels == ["1", "2", "true"]
    assert warned(table, "Line 3", "#DIV/0!")


def test_one_far_cell_does_not_unfold_the_sheet():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active["XFD50000"] = "x", 1, 2
    assert warned(read(written(book.save), limits=MEGABYTE), "Line 50000", "under no name")


@pytest.mark.parametrize("write", [ipc, lambda table: written(pq.write_table, table)])
def test_arrow_types(write):
    columns = {
        "id": [2**62 + 1, None],
        "n": [1, None],
        "d": [Decimal("1.234"), None],
        "f": [float("inf"), 2],
        "on": [True, None],
        "list": [[1], [2]],
    }
    table = read(write(pa.table(columns)))
    assert (table.names, table.ids) == (("n", "d", "f", "on"), [str(2**62 + 1), None])
    nan = np.nan
    np.testing.assert_array_equal(table.values, [[1, 1.234, nan, 1], [nan, nan, 2, nan]])
    assert warned(table, "Left out", "'list'")


def archive(name, content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(name, content)
    return stream.getvalue()


def inflating():
    zeros = pa.table({"x": np.zeros(2_000_000)})
    text = pa.DictionaryArray.from_arrays(np.zeros(2000, np.int32), ["a" * 100_000])
    repeats = pa.table({"x": np.zeros(2000), "note": text})
    return {
        "gzip": gzip.compress(b"x\n" + b"0\n" * 10_000_000, 1),
        "xlsx": archive("xl/sharedStrings.xml", b" " * 20_000_000),
        "parquet": written(pq.write_table, zeros),
        "parquet text": written(pq.write_table, repeats, store_schema=False),
        "arrow file": ipc(zeros, compression="zstd"),
        "arrow stream": ipc(zeros, pa.ipc.new_stream, compression="lz4"),
        "arrow text": ipc(repeats),
        "sparse json": json_lines({f"x{n}": 1} for n in range(1000)).encode(),
        "sparse long form": (
            "time,tag,value\n" + "".join(f"{1_700_000_000 + n},t{n},1\n" for n in range(1000))
        ).encode(),
    }


def test_small_files_that_unfold_are_refused_in_bounded_memory():
    default = pa.default_memory_pool()
    for name, content in inflating().items():
        assert len(content) < MEGABYTE.bytes, name
        pool = pa.proxy_memory_pool(default)
        POOLS.append(pool)
        pa.set_memory_pool(pool)
        tracemalloc.start()
        try:
            with pytest.raises(TooLargeError, match="nearwise send"):
                read(content, limits=MEGABYTE)
            assert tracemalloc.get_traced_memory()[1] + pool.max_memory() < 12 << 20, name
        finally:
            tracemalloc.stop()
            pa.set_memory_pool(default)


def with_sheet(rows):
    stream, name = io.BytesIO(), "xl/worksheets/sheet1.xml"
    with zipfile.ZipFile(io.BytesIO(FORMATS["xlsx"])) as old, zipfile.ZipFile(stream, "w") as new:
        for entry in old.namelist():
            xml = old.read(entry)
            new.writestr(entry, xml.replace(b"</row>", rows + b"</row>", entry == name))
    return stream.getvalue()


OVERSIZED = {
    "line ends": (lambda: b"x\n1" + b"\r" * 5_000_000, "lines"),
    "a line": (lambda: b"x,y\n1," + b"a" * 5_000_000, "longer than"),
    "a cell": (lambda: b"x,y\n1," + b"a" * 200_000, "too long"),
    "empty cells": (lambda: b"x,y\n1,2" + b"," * 300_000, "cells"),
    "columns": (lambda: b"x," * 20_000 + b"\n" + b"1," * 20_000, "columns"),
    "a row of many lines": (lambda: b"x,y\n1," + (b'"' + b"a" * 9000 + b'\n",') * 600, "too long"),
    "comments": (lambda: b"x,y\n1,2\n" + b"# a\n" * 110_000, "hold no data"),
    "a JSON array": (lambda: b'[{"x": 1}' + (b",{}" * 1000 + b"\n") * 2000, "JSON Lines"),
    "a JSON list": (lambda: b'{"x": [' + b"1," * 300_000 + b"1]}", "columns"),
    "a row of a sheet": (lambda: with_sheet(b"<c/>" * 400_000), "cells in a row"),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_too_much_of_one_thing_is_refused(name):
    make, expected = OVERSIZED[name]
    assert expected in refusal(make(), limits=FileLimits(64 << 20, 100_000, 10_000))


@pytest.mark.parametrize(
    "line", ["{0},1,2", "17000{0:05},flow,1", "1700000000,tag{0},1"], ids=["rows", "times", "tags"]
)
def test_too_many_rows_are_refused_before_the_end_of_the_file(small_chunks, line):
    content = "time,tag,value\n" + "\n".join(map(line.format, range(20_000)))
    done = []
    with (
        pytest.raises(TooLargeError),
        open_table(
            io.BytesIO(content.encode()),
            limits=FileLimits(rows=100, columns=10),
            progress=done.append,
        ),
    ):
        pass
    assert max(done, default=0) < 2000


def test_long_form_may_have_more_lines_than_rows(small_chunks):
    lines = (f"03/25/25 08:{n // 10:02},tag{n % 10},1\n" for n in range(600))
    table = read("time,tag,value\n" + "".join(lines), limits=FileLimits(rows=60, columns=10))
    assert table.values.shape == (60, 10)


def test_blank_rows_count_against_no_limit():
    assert_clean(CLEAN + ",,,,\n" * 150_000, limits=FileLimits(64 << 20, 100, 10))


# A pool must outlive every buffer that came from it.
POOLS = []


@pytest.mark.parametrize("name", FORMATS)
def test_rows_and_columns_are_limited(name):
    assert len(read(FORMATS[name], limits=FileLimits(rows=5, columns=3))) == 5
    for limits in (FileLimits(rows=4), FileLimits(columns=2)):
        with pytest.raises(TooLargeError):
            read(FORMATS[name], limits=limits)


def test_memory_does_not_grow_with_the_file(small_chunks):
    def peak(rows):
        stream = io.BytesIO(gzip.compress(b"x,note\n" + (b"1.5," + b"a" * 2000 + b"\n") * rows))
        tracemalloc.start()
        try:
            with open_table(stream) as reader:
                assert sum(map(len, reader.tables())) == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(8000) < 1.5 * peak(2000)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"\xd0\xcf\x11\xe0" + bytes(100), "Save it as xlsx"),
        (archive("data.csv", CLEAN), "Unpack it"),
        (b"<!DOCTYPE html><table>", "HTML"),
        (bytes(range(256)), "not a table"),
    ],
)
def test_other_files_are_named(content, expected):
    assert expected in refusal(content)


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("xlsx", "openpyxl", "excel"), ("parquet", "pyarrow", "arrow")]
)
def test_a_missing_extra_gives_its_install_command(monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "nearwise_service.formats.sources.arrow", raising=False)
    with pytest.raises(MissingExtraError, match=rf"pip install '\.\[{extra}\]'"):
        read(FORMATS[name])


@pytest.mark.parametrize("method", ["to_csv", "to_excel", "to_parquet", "to_feather", "to_json"])
def test_booleans_are_the_same_in_every_format(method):
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5], "open": pd.array([True, None, False])})
    stream = io.BytesIO()
    getattr(frame, method)(stream, **({"orient": "records"} if method == "to_json" else {}))
    table = read(stream.getvalue())
    assert table.names == ("x", "open")
    np.testing.assert_array_equal(table.values[:, 1], [1, np.nan, 0])


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_duration_is_in_seconds(unit):
    frame = pd.DataFrame({"cycle": pd.to_timedelta(["90s", None]).as_unit(unit)})
    np.testing.assert_array_equal(read(frame.to_parquet()).values, [[90], [np.nan]])

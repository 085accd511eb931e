"""Headers, separators, and the rows that are not data."""

import numpy as np
import pytest

from tests.formats.samples import CLEAN, HEADER, assert_clean, read, refusal, rows, saved, warned


@pytest.mark.parametrize(
    "content",
    [
        "sep=;\n" + saved([HEADER, *rows()], ";"),
        "# " + CLEAN,
        "#" + CLEAN,
        "# logger, site, line, shift, crew\n" + CLEAN,
        "```csv\n" + CLEAN + "```\n",
        CLEAN + "\x1a",
        CLEAN + "Total,1,2,3,\nAverage,1,2,3,\n",
        CLEAN + "\nRows: 5\n",
        CLEAN + "\nExported by,Service desk\n",
        CLEAN + "\nRows,5\n",
        saved([HEADER, ["s", "1", "m", "kW", "-"], *rows()]),
        saved([HEADER, ["", "Shaft speed", "Level", "Load", ""], ["", "rpm", "m", "kW"], *rows()]),
        saved([["time", "drive", "", "", "label"], ["", *HEADER[1:4], ""], *rows()]),
        saved([HEADER, *([str(n), *row] for n, row in enumerate(rows(), 1))]),
        saved([HEADER, *([*row, ""] for row in rows())]),
        saved([["", *row] for row in [HEADER, *rows()]]),
        saved([HEADER, *rows()[:2]]) + "\ufeff" + saved([HEADER, *rows()[2:]]),
        saved([HEADER, *rows()], " ").replace(" 1", "    1", 1),
    ],
)
def test_surroundings(content):
    assert_clean(content)


def test_skipped_rows_are_reported():
    table = read("Mill 4\n" + saved([HEADER, ["", "rpm", "m", "kW"], *rows()]) + "Total,1,2,3,\n")
    assert warned(table, "Line 1", "Mill 4")
    assert warned(table, "Line 3", "rpm")
    assert warned(table, "Line 9", "Total")


def test_labels_that_look_like_summaries_or_comments_stay():
    labels = ["average", "#1", "poor", "good", "average"]
    assert read("label,x\n" + "".join(f"{label},1\n" for label in labels)).labels == labels
    labels = ["min"] * 3 + ["mean"] * 12 + ["max"] * 2
    assert read("label,x\n" + "".join(f"{label},1\n" for label in labels)).labels == labels


def test_a_row_of_errors_is_data():
    table = read("x,y,label\n#N/A,Bad Data,a\n1,2,b\n#N/A,3,c\n")
    assert table.labels == ["a", "b", "c"]
    assert np.isnan(table.values).sum() == 3


def test_a_file_without_a_header_needs_the_option():
    content = "5.5,3.5,a\n4.5,3,b\n"
    assert "header=0" in refusal(content)
    table = read(content, header=0, label="2")
    assert (table.names, table.labels) == (("0", "1"), ["a", "b"])


def test_names_that_are_numbers():
    assert read("400,402.5,label\n0.1,0.2,a\n").names == ("400", "402.5")
    assert read("0,1,2\n0.1,0.2,0.3\n").names == ("0", "1", "2")
    assert read("note\n400,402\n0.1,0.2\n", header=2).names == ("400", "402")


def test_one_column():
    assert read("flow\n1.5\n\n2\n").values.tolist() == [[1.5], [2]]
    assert read("a,b\n12,5\n13,25\n").values.tolist() == [[12, 5], [13, 25]]


def test_repeated_names_are_told_apart():
    table = read("x,x,y\n1,2,3\n")
    assert table.names == ("x", "x (column 2)", "y")
    assert warned(table, "Two columns")


def test_quoted_text_may_hold_anything():
    table = read('x,label\n1,"a, ""b""\r\nc"\n2,d\n')
    assert table.labels == ['a, "b"\nc', "d"]


def test_a_note_beside_the_table_is_reported():
    table = read("x,y,,\n1,2,,\n3,4,,check this\n")
    assert table.values.tolist() == [[1, 2], [3, 4]]
    assert warned(table, "Line 3", "check this")


def test_a_short_row_is_reported():
    assert warned(read("x,y,z\n1,2,3\n4,5"), "Line 3", "2 of 3")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "empty"),
        ("\n,,\n", "empty"),
        ("x,y\n", "no rows"),
        ("x,y\n1,2\n1,5,2\n", "Line 3 has 3 cells"),
        ("x,y\n1,5,2,5\n", "Line 2 has 4 cells"),
        ('x,label\n1,"a\n2,b\n3,c\n', "Line 2 opens a quote"),
        ("x,y,z\n1,2,3\nz,y,x\n3,2,1\n", "Line 3 starts another table"),
        ("time,x\n2025-01-01,1\n\ntime,y\n2025-01-01,2\n", "Line 4 starts another table"),
        ("name,colour\nAda,red\n", "No column of numbers"),
    ],
)
def test_refusals(content, expected):
    assert expected in refusal(content)

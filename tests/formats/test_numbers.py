from math import nan

import numpy as np
import pytest

from tests.formats.samples import read, refusal, warned


def column(*cells, **options):
    return read("x;label\n" + "".join(f"{cell};a\n" for cell in cells), **options)


def assert_values(table, expected):
    np.testing.assert_array_equal(table.values[:, 0], expected)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1,5", 1.5),
        ("0,125", 0.125),
        ("1234,567", 1234.567),
        ("1.234,5", 1234.5),
        ("1,234.5", 1234.5),
        ("1.234.567", 1234567),
        ("12,34,567.5", 1234567.5),
        ("1 234,5", 1234.5),
        ("1\u202f234,5", 1234.5),
        ("1\u2019234.5", 1234.5),
        ("1,234E+03", 1234),
        ("1.234e3", 1234),
        ("\u22123.5", -3.5),
        ("(3.5)", -3.5),
        ("3,5-", -3.5),
        ("+.5", 0.5),
        ("\uff11\uff12.5", 12.5),
        ('="12.5"', 12.5),
        ("'12.5", 12.5),
        ("-$1,200.50", -1200.5),
        ("45 %", 45),
        ("61,5 °C", 61.5),
        ("3.5 bar", 3.5),
    ],
)
def test_spellings(text, value):
    assert_values(column(text), [value])


@pytest.mark.parametrize(
    "text",
    ["Bad Data", "I/O Timeout", "#DIV/0!", "#WERT!", "NaN", "inf", "1e999", "1e200", "1_2", "<0.5",
     "10²", "1,2,3", "about 3", "--", "0 Bad", "--5"],
)  # fmt: skip
def test_text_among_numbers_is_missing_and_reported(text):
    table = column("1.5", text, "2")
    assert_values(table, [1.5, nan, 2])
    assert warned(table, "Line 3", "'x'", text)


@pytest.mark.parametrize("text", ["1,234", "1.234"])
def test_a_lone_group_of_three_needs_the_option(text):
    assert "decimal=comma" in refusal(f"x;label\n{text};a\n7;b\n")
    point, comma = (column(text, decimal=mark).values[0, 0] for mark in ("point", "comma"))
    assert (point, comma) == ((1234, 1.234) if "," in text else (1.234, 1234))


def test_other_cells_settle_the_mark():
    assert_values(column("1.234", "0,5"), [1234, 0.5])
    assert_values(column("1,234", "0.5"), [1234, 0.5])
    assert read("x;y\n1.234;0,5\n").values.tolist() == [[1234, 0.5]]
    assert read("x,y\n1.234,2\n").values.tolist() == [[1.234, 2]]


def test_proof_at_the_end_of_a_long_file_holds_for_its_start(small_chunks):
    assert column(*["1.234"] * 600, "0,5").values[0, 0] == 1234


def test_a_column_that_starts_with_errors_is_still_numeric(small_chunks):
    table = column(*["Bad Data"] * 600, "4.5")
    assert table.names == ("x",)
    assert table.values[-1, 0] == 4.5
    assert warned(table, "599 more")


def test_both_marks_in_a_column_settle_nothing():
    assert_values(column("1.5", "2,5"), [1.5, 2.5])
    assert "decimal=" in refusal("x;label\n1.5;a\n2,5;a\n1.234;a\n")


def test_missing_codes_match_by_value_and_spare_labels():
    table = read("x;label\n-200,0;0\n0;-200\noff;?\n3;1\n", missing=["-200", "0", "off", "?"])
    assert_values(table, [nan, nan, nan, 3])
    assert table.labels == ["0", "-200", None, "1"]
    assert not warned(table, "not a usable number")


def test_numbers_in_different_units_are_not_mixed():
    table = read("x,y\n5 kg,1\n7 g,2\n")
    assert table.names == ("y",)
    assert table.meta == [{"x": "5 kg"}, {"x": "7 g"}]

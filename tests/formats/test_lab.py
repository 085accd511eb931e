"""Files as labs save them. Each holds the same twelve results."""

from datetime import UTC, datetime, timedelta
from io import BytesIO

import pytest

from nearwise_service.formats import FormatError
from nearwise_service.formats.lab import read_lab

TIMES = [datetime(2026, 3, 12, 6, tzinfo=UTC) + timedelta(hours=8 * i) for i in range(12)]
VALUES = [0.5, 0.5, 0.75, 0.5, 1.25, 0.5, 0.5, 2.5, 0.5, 0.5, 0.5, 1.5]


def read(header, line, column=None):
    lines = [header]
    for number, (time, value) in enumerate(zip(TIMES, VALUES, strict=True)):
        cells = {"t": time, "done": time + timedelta(hours=3), "n": 4000 + 3 * number}
        result = f"<{value}" if value == 0.5 else str(value)
        who = ["Kim", "Lee"][number % 2]
        lines.append(line.format(v=result, comma=result.replace(".", ","), who=who, **cells))
    return read_lab(BytesIO("\n".join(lines).encode()), "sulphur", column)


@pytest.mark.parametrize(
    ("header", "line", "column"),
    [
        ("Datum;Uhrzeit;Schwefel [ppm];Prüfer", "{t:%d.%m.%Y;%H:%M};{comma};{who}", None),
        ("Sample No,Date,Time,S", "{n},{t:%m/%d/%Y,%I:%M %p},{v}", None),
        ("Sampled,Sulphur (ppm),Density", "{t},{v},830", None),
        ("Timestamp,Collected,Result,Spec", "{done},{t},{v},<10", None),
        ("Date Received,Sample Date,Sample Time,Result", "{done},{t:%Y-%m-%d,%H:%M},{v}", None),
        (
            "Sample,Sampled,Test,Result,Unit",
            "{n},{t},Sulphur,{v},ppm\n{n},{t},Density,830,kg/m3\n{n},{t},Look,Haze {who}{n},",
            None,
        ),
        ("Sampled,Point,Sulphur,Ash", "{t},Feed,900,1\n{t},Product,{v},2", "Product"),
        (
            "Sampled,Sample point,Test,Result",
            "{t},Feed,Sulphur,900\n{t},Product,Sulphur,{v}\n{t},Product,Ash,7",
            "Product.Sulphur",
        ),
    ],
)
def test_the_results_and_the_times_of_their_samples(header, line, column):
    lab = read(header, line, column)
    assert lab.times.tolist() == [time.timestamp() for time in TIMES]
    assert lab.values.tolist() == VALUES
    assert any("counts as its limit" in warning for warning in lab.warnings)


@pytest.mark.parametrize(
    ("header", "line", "column", "cause"),
    [
        ("Sampled,Sulphur,Density", "{t},,830", None, "'Sulphur' holds no lab value"),
        ("Sampled,Point,Sulphur", "{t},Feed,900\n{done},Product,{v}", None, "'Feed', 'Product'"),
        ("Sampled,Sulphur", "{t},{v}", "Ash", "no column 'Ash'"),
        ("Sampled,Test,Result", "{t},Sulphur,{v}", "Ash", "no column 'Ash'"),
        ("Number,Sulphur", "{n},{v}", None, "holds times"),
    ],
)
def test_no_other_result_is_taken_in_its_place(header, line, column, cause):
    with pytest.raises(FormatError, match=cause):
        read(header, line, column)


def test_dates_alone_and_several_results_for_one_are_warned_of():
    lab = read("Date,Sulphur", "{t:%Y-%m-%d},{v}")
    assert lab.values.tolist() == [0.75, 0.5, 0.5, 1.5]
    assert "no time of day" in lab.warnings[-2]
    assert "replaces: 6" in lab.warnings[-1]

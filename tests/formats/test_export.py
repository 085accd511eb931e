"""What `nearwise export` writes is read back exactly."""

from hypothesis import given, settings
from hypothesis import strategies as st

from nearwise_service.formats.export import csv_lines, json_lines
from tests.formats.samples import read

TRAPS = ["time", "id", "Label", "label", "meta", "index", "Unnamed: 0", "a quality", "x (category)"]
TRAPS += ["2.0", "#N/A", "Total", "# a", " a ", "e\u0301", "1,5", "'7", "NaN", "a\r\nb", '="1"']
TEXTS = st.sampled_from(TRAPS) | st.text("a'=, \"\n1.", min_size=1, max_size=4)
NUMBERS = st.sampled_from([1.234, 192.0, 1.7e9, 45_000.0, 0.0]) | st.floats(-1e9, 1e9)


@st.composite
def models(draw):
    names = draw(st.lists(TEXTS, min_size=1, max_size=4, unique=True))
    categories = draw(st.sets(st.sampled_from(names)))
    target = draw(st.sampled_from(["label", "number"]))
    values = {name: TEXTS if name in categories else NUMBERS for name in names}
    first = {names[0]: values.pop(names[0])}
    row = {
        "id": TEXTS,
        "label": st.none() | (NUMBERS if target == "number" else TEXTS),
        "features": st.fixed_dictionaries(first, optional=values),
        "meta": st.none() | TEXTS | NUMBERS | st.dictionaries(TEXTS, TEXTS | st.booleans()),
    }
    return (
        draw(st.lists(st.fixed_dictionaries(row), min_size=1, max_size=4)),
        names,
        categories,
        target,
    )


def rows_of(table):
    columns = dict(zip(table.names, table.values.T.tolist(), strict=True)) | table.categories
    for row, (id, label, meta) in enumerate(zip(table.ids, table.labels, table.meta, strict=True)):
        cells = {name: column[row] for name, column in columns.items()}
        features = {name: cell for name, cell in cells.items() if cell is not None and cell == cell}
        yield {"id": id, "label": label, "features": features, "meta": meta}


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(models())
def test_any_rows_come_back(model):
    rows, names, categories, target = model
    for lines in (csv_lines(rows, names, categories, target), json_lines(rows, target)):
        assert list(rows_of(read("".join(lines)))) == rows


def test_options_still_apply():
    row = {"id": "a", "label": "2.0", "features": {"time": 1.7e9, "x": 3.0}, "meta": None}
    content = "".join(csv_lines([row], ["time", "x"], (), "label"))
    table = read(content, ignore=["x"], label="label")
    assert (table.names, table.labels) == (("time",), ["2.0"])
    assert read(content, timed=True).times.tolist() == [1.7e9]
    assert read(content, label="x", feature=["time"]).labels == ["3"]


def test_a_table_that_only_starts_like_an_export_is_read_as_any_other():
    table = read("\ufeffid,label,time,x,meta\r\na,ok,2025-11-17,1,\r\n")
    assert (table.names, table.meta) == (("x",), [{"time": "2025-11-17T00:00:00"}])

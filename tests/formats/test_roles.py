"""The roles of columns."""

from math import nan

import pytest
from numpy.testing import assert_array_equal

from tests.formats.samples import CLEAN, read, refusal, warned


def test_label_and_id_in_any_case():
    table = read("ID,x,Label\n007,1,1.0\n,2,\n")
    assert (table.names, table.ids, table.labels) == (("x",), ["007", None], ["1", None])


def test_named_columns():
    table = read("part,x,y,z,grade\np1,1,2,3,A\n", label="Grade", id="part", ignore=["y,z"])
    assert (table.names, table.ids, table.labels, table.meta) == (("x",), ["p1"], ["A"], None)


@pytest.mark.parametrize("options", [{"label": "q"}, {"id": "q"}, {"time": "q"}, {"ignore": ["q"]}])
def test_an_unknown_column_is_refused_with_the_known_ones(options):
    message = refusal(CLEAN, **options)
    assert "'q'" in message
    assert "'speed'" in message


def test_text_becomes_meta_and_is_reported():
    table = read("x,crew,pump\n1,night,ON\n2,,\n")
    assert table.meta == [{"crew": "night", "pump": "ON"}, None]
    assert warned(table, "meta", "'crew'", "'pump'")


def test_a_stray_number_does_not_make_notes_a_feature():
    notes = [f"checked valve {letter}" for letter in "abcdefghij"] + ["42"]
    assert read("x,note\n" + "".join(f"1,{note}\n" for note in notes)).names == ("x",)


def test_a_time_is_meta_in_one_spelling():
    assert read("time,x\n17.03.2025 08:00,1\n").meta == [{"time": "2025-03-17T08:00:00"}]


def test_an_index_is_dropped_only_when_it_numbers_the_rows():
    assert read(",x\n7,1\n3,2\n").names == ("x",)
    assert read("index,x\n1,1\n2,2\n").names == ("x",)
    assert read("index,x\n1.5,1\n1.25,2\n").names == ("index", "x")
    assert read("NO,NO2\n12,1\n7,2\n").names == ("NO", "NO2")


def test_doubtful_labels_and_ids_are_reported():
    table = read("id,x,label\na,1,leak\na,2,Leak\nb,3,NA\nc,4,#N/A\n")
    assert table.labels == ["leak", "Leak", "NA", None]
    assert warned(table, "'Leak'", "'leak'")
    assert warned(table, "missing=NA")
    assert warned(table, "repeats the id 'a'")


def test_accents_have_one_spelling():
    assert read("x,label\n1,e\u0301\n2,\u00e9\n").labels == ["\u00e9"] * 2


def test_warnings_are_bounded():
    names = ",".join(f"x{n}" for n in range(500))
    table = read(f"{names}\n{','.join('1' * 500)}\n{','.join(['Bad'] * 500)}\n")
    assert len(table.warnings) <= 41


def test_an_index_may_have_gaps_or_be_shuffled():
    assert read("row,x\n2,1\n5,2\n9,2\n").names == ("x",)
    assert read("index,x\n5,1\n2,2\n9,2\n").names == ("x",)
    assert read("index,x\n1,1\n2,2\n1,2\n").names == ("index", "x")
    from_r = read("x,y\n" + "".join(f'"{row}",1,2\n' for row in range(140, 145)))
    assert (from_r.names, from_r.values.tolist()) == (("x", "y"), [[1, 2]] * 5)


def test_booleans_are_numbers_unless_they_stand_among_others():
    table = read("a;b;c\nWAHR;1;2,5\nfalse;TRUE;FALSE\n#N/A;0;1\n")
    assert_array_equal(table.values, [[1, 1, 2.5], [0, 1, nan], [nan, 0, 1]])
    assert warned(table, "1 and 0 in 'a', 'b'.")


def test_a_switch_in_long_form():
    lines = ["08:00,flow,2.5", "08:00,running,True", "08:01,flow,0", "08:01,running,False"]
    table = read("time,tag,value\n" + "".join(f"2025-03-17 {line}\n" for line in lines), True)
    assert (table.names, table.values.tolist()) == (("flow", "running"), [[2.5, 1], [0, 0]])


def test_a_usual_code_for_no_value_is_pointed_out():
    assert warned(read("x\n1.5\n-9999\n"), "missing=-9999")
    assert not warned(read("x\n1.5\n-9999\n", missing=["-9999"]), "missing=")


def test_repeated_times_beside_names_suggest_long_form():
    lines = [f"{pen},2025-03-17 08:0{minute},1,192\n" for minute in range(3) for pen in "ab"]
    content = "Pen,When,Level,Code\n" + "".join(lines)
    assert all(part in refusal(content, timed=True) for part in ("`tag=Pen`", "`value=Level,Code`"))
    table = read(content, timed=True, tag="Pen", value="Level,Code")
    assert table.names == ("a.Level", "a.Code", "b.Level", "b.Code")
    assert table.values.tolist() == [[1, 192, 1, 192]] * 3


def test_a_time_that_cannot_be_read_does_not_make_spaces_the_separator():
    assert "is not a time" in refusal("time,x\n26.10.2025 02:30 A,1\n", timed=True)


ORDERS = "Orders\nid;grade;line;kg;note;label\n" + "".join(
    f"{n};{'AB'[n % 2]};{n % 3};{n % 5},5;note {n};{n % 4},25\n" for n in range(1, 9)
)


def test_each_column_has_a_role_and_each_row_a_line():
    table = read(ORDERS + "\n9;;1;2;;1\n", ignore=["note"], meta=["line"])
    assert table.roles == {
        "id": "id",
        "grade": "meta",
        "line": "meta",
        "kg": "feature",
        "note": "ignored",
        "label": "label",
    }
    assert list(table.lines) == [*range(3, 11), 12]
    assert table.meta[0] == {"grade": "B", "line": 1}


def test_text_of_few_values_is_offered_as_categories():
    (finding,) = read(ORDERS).findings
    assert (finding.kind, finding.fixes) == ("text_column", [{"categorical": ["grade"]}])
    table = read(ORDERS + "9;#N/A;1.0;2;x;1\n", categorical=["auto", "line"])
    assert table.categories == {"grade": [*"BABABABA", None], "line": [*"120120121"]}
    assert (table.names, table.roles["note"]) == (("kg",), "meta")
    assert table[7:].categories == {"grade": ["A", None], "line": ["2", "1"]}
    assert warned(table, "categories", "'grade'")


def test_categories_alone_make_a_table():
    content = "doors,label\n" + "2,a\n4,b\n5more,a\n" * 3
    assert read(content, categorical=["auto"]).categories == {"doors": ["2", "4", "5more"] * 3}


def test_what_a_model_has_holds_unless_an_option_says_otherwise():
    known = {"categorical": ["grade", "absent"], "feature": ["line", "gone"], "target": "number"}
    table = read(ORDERS, known=known)
    assert (list(table.categories), table.labels[:2]) == (["grade"], [1.25, 2.25])
    assert read(ORDERS, known=known, ignore=["grade", "line"]).roles["line"] == "ignored"
    assert "'absent'" in refusal(ORDERS, categorical=["absent"])
    assert "two roles to 'line'" in refusal(ORDERS, categorical=["line"], feature=["line"])


def test_a_target_of_numbers():
    table = read("x;lab\n1;0,5\n2;\n3;Bad\n4;1.200,5\n5;0\n", label="lab", target="number")
    assert (table.names, table.labels) == (("x",), [0.5, None, None, 1200.5, 0])
    assert "holds text" in refusal("x,label\n1,a\n", target="number")


def test_doubts_come_with_the_options_that_end_them():
    table = read("n,time,x\n" + "".join(f"{n},03/04/2025,{n % 3}\n" for n in range(30)))
    assert {finding.kind: finding.fixes for finding in table.findings} == {
        "ambiguous_dates": [{"dayfirst": True}, {"dayfirst": False}],
        "running_number": [{"ignore": ["n"]}, {"meta": ["n"]}],
    }

"""Encodings, and the guard on exported text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearwise_service.formats.columns.text import guard, unguard
from tests.formats.samples import read, refusal, warned


@pytest.mark.parametrize(
    ("encoding", "name", "label"),
    [
        ("utf-16-be", "温度", "正常"),
        ("utf-32", "温度", "正常"),
        ("cp1252", "Größe (°C)", "Überhitzung"),
        ("cp1252", "caudal m³/h", "válvula dañada"),
        ("cp1252", "pressão µbar", "operação \u2013 9 €"),
        ("cp1251", "температура", "утечка масла в насосе"),
        ("cp932", "温度センサー", "ポンプの故障です"),
        ("gb18030", "温度和压力", "设备正常运行中"),
        ("cp949", "온도 센서", "펌프가 고장났습니다"),
    ],
)
def test_encodings_are_detected(encoding, name, label):
    for rows in (0, 200):
        body = "".join(f"{n},{n / 7:.3f},ok\n" for n in range(rows))
        table = read(f"x,{name},label\n1,2,{label}\n{body}".encode(encoding))
        assert (table.names, table.labels[0]) == (("x", name), label)
        assert warned(table, encoding, "encoding=")


def test_an_accent_far_down_decides():
    content = "x,label\n" + "1,a\n" * 60_000 + "2,fuite légère\n"
    assert read(content.encode("cp1252")).labels[-1] == "fuite légère"


def test_the_option_overrules():
    assert read("x,label\n1,č\n".encode("cp1250"), encoding="cp1250").labels == ["č"]
    assert "not utf-8" in refusal(b"x,label\n1,\xe9\n", encoding="utf-8")


@pytest.mark.parametrize("encoding", ["klingon", "hex", "a\0", "punycode", "unicode_escape"])
def test_only_text_encodings_are_taken(encoding):
    assert "not an encoding" in refusal("x\n1\n", encoding=encoding)


@pytest.mark.parametrize(
    "text",
    [
        "=1+1",
        "+x",
        "-x",
        "@SUM(A1)",
        " =x",
        "007",
        "1-2",
        "3/4",
        "1e5",
        "1.50",
        "MARCH1",
        "TRUE",
        "1" * 16,
    ],
)
def test_what_a_spreadsheet_would_change_is_guarded(text):
    assert guard(text) == f"'{text}"


@pytest.mark.parametrize("text", ["leak", "12", "-1", "", "pump 7", "'quoted'"])
def test_plain_text_is_left_alone(text):
    assert guard(text) == text


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("'=-1a 0"))
def test_the_guard_can_be_undone(text):
    assert unguard(guard(text)) == text

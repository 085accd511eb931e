"""The quick ways of reading JSON give what the plain ways give."""

import json
from decimal import Decimal, localcontext

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from nearwise_service.api import long_json
from nearwise_service.api.schemas import Vector
from nearwise_service.runtime.json_rows import split_rows

DECOYS = st.sampled_from(["", "],[", "},{", '"rows":[', "\\", 'x"rows'])
VALUES = st.recursive(
    st.integers(0, 9) | st.none() | DECOYS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(DECOYS | st.just("rows"), inner),
    max_leaves=8,
)
ARRAYS = st.lists(st.lists(VALUES, max_size=2) | VALUES, max_size=12)
DOCUMENTS = ARRAYS | st.dictionaries(st.sampled_from(["rows", "meta", 'x"rows']), ARRAYS | VALUES)


def outcome(loads, body):
    try:
        return loads(body)
    except orjson.JSONDecodeError as error:
        return error.msg, error.pos


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(DOCUMENTS, st.sampled_from([None, 1]), st.integers(0, 400), st.integers(8, 24))
def test_json_in_pieces_is_the_same_json_or_the_same_error(document, indent, lost, piece):
    body = json.dumps(document, indent=indent).encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_json, "PIECE_BYTES", piece)
        for text in (body, body[:lost] + body[lost + 1 :]):
            assert outcome(long_json.loads, text) == outcome(orjson.loads, text)


@pytest.mark.parametrize("form", ["table", "objects"])
def test_long_json_is_never_decoded_at_once(monkeypatch, form):
    rows = [[place, 2.5] for place in range(2000)]
    objects = [{"features": row, "meta": [[1], [2]]} for row in rows]
    document = (
        {"columns": ["a", "b"], "rows": rows, "meta": [[], []]} if form == "table" else objects
    )
    sizes, decode = [], orjson.loads
    monkeypatch.setattr(long_json, "PIECE_BYTES", 1000)
    monkeypatch.setattr(orjson, "loads", lambda text: sizes.append(len(text)) or decode(text))
    assert long_json.loads(json.dumps(document).encode()) == document
    assert max(sizes) < 1200


def plainly(body):
    """What `split_rows` should give, by way of orjson and the schema."""
    try:
        fields = orjson.loads(body)
        rows = TypeAdapter(list[Vector]).validate_python(fields.pop("rows"), strict=True)
    except (orjson.JSONDecodeError, ValidationError, KeyError, TypeError, AttributeError):
        return None
    widths = set(map(len, rows))
    return (fields, np.array(rows, float)) if len(widths) == 1 and widths != {0} else None


def test_rows_are_taken_only_if_the_plain_way_takes_them():
    valid = b'{"a": [1], "rows" :\t[[0, -10.5e+1 ,null],\n [2E-3,1e149,-0.0] ], "b": {}}'
    bodies = [valid[:end] + closing for end in range(len(valid)) for closing in (b"", b"}")]
    for place in range(len(valid)):
        for stray in [b"", b"true", b"NaN", b'"1"', *(bytes([b]) for b in b"09.-+eE,[]{} n\0\v")]:
            bodies += [valid[:place] + stray + valid[place + lost :] for lost in (0, 1)]
    taken = 0
    for body in bodies:
        np.testing.assert_equal(split_rows(body, orjson.loads), plainly(body), str(body))
        taken += plainly(body) is not None
    assert 100 < taken < len(bodies) / 2


@pytest.mark.parametrize(
    "body",
    [
        b'{"meta": {"rows": [[1]]}, "rows": [[2]]}',
        b'{"rows": [[1]], "rows": [[2]]}',
        b'{"x\\"rows": [[1]]}',
        b'[{"rows": [[1]]}]',
    ],
)
def test_rows_elsewhere_are_not_the_tables(body):
    assert split_rows(body, orjson.loads) is None


def test_every_number_is_read_as_the_nearest_float():
    chance = np.random.default_rng(0)
    floats = chance.normal(size=4000) * 10.0 ** chance.integers(-320, 149, size=4000)
    texts = ["0e999999999999999999999", "1e-999999999999999999999", str(2**53 + 1), str(2**64)]
    texts += ["9" * length for length in range(1, 40)] + [f"0.{'0' * 300}1e300"]
    with localcontext(prec=800):
        for number in floats.tolist():
            halfway = (Decimal(number) + Decimal(np.nextafter(number, 0))) / 2
            texts += [repr(number), f"{number:.4g}", str(halfway)]
            texts += [f"{halfway:.{digits}e}" for digits in (16, 17, 18, 19)]
    _, values = split_rows(f'{{"rows": [[{",".join(texts)}]]}}'.encode(), orjson.loads)
    assert values[0].tolist() == list(map(float, texts))

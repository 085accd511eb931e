"""The quick ways of reading JSON give what the plain ways give."""

import json

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nearwise_service.api import long_json
from nearwise_service.runtime.resource import to_json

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
        return orjson.loads(to_json(loads(body)))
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
    assert json.loads(to_json(long_json.loads(json.dumps(document).encode()))) == document
    assert max(sizes) < 1200


@pytest.mark.parametrize("place", [0, 1500, 2999])
@pytest.mark.parametrize(
    "odd", [[1, None], [1, True], [1, "2"], [1, 1e151], [1], [1, [2]], None, 3, {"a": 1}]
)
def test_only_rows_of_numbers_in_range_become_a_matrix(odd, place):
    rows = [[row / 7, -1e150] for row in range(3000)]
    rows[place] = odd
    decoded = long_json.loads(json.dumps({"rows": rows}).encode())["rows"]
    if odd == [1, None]:
        assert type(decoded) is np.ndarray
        np.testing.assert_array_equal(decoded, np.array(rows, float))
    else:
        assert type(decoded) is list
        assert decoded == rows

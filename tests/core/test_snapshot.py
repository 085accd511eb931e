import io
import pickle

import numpy as np
import pytest

from nearwise import OnlineLDML, load, snapshot
from nearwise.errors import NewerFormatError, SnapshotError
from tests.core.streams import buried, fitted, reloaded, saved


@pytest.fixture(scope="module")
def data():
    return saved(fitted(OnlineLDML(rank=3, memory=20), *buried(50)))


def test_names_labels_and_ids_keep_their_types(algorithm, tmp_path):
    keys = [1, "1", 2.5, ("a", (1, 2)), "é\n"]
    learner = algorithm(margin=0.25)
    for i, key in enumerate(keys):
        learner.learn_one(dict.fromkeys(keys, i), key, id=key, meta={"n": [i]})
    learner.save(tmp_path / "model")
    again = load(tmp_path / "model")
    assert (type(again), again.margin) == (algorithm, 0.25)
    assert repr(again.rows()) == repr(learner.rows())
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_an_empty_learner_reloads(algorithm):
    assert reloaded(algorithm()).stored == 0


def test_what_is_no_snapshot_is_refused(data):
    for foreign in (b"", b"a,b\n1,2\n", pickle.dumps({}), data[: len(data) // 2]):
        with pytest.raises(SnapshotError, match="not a nearwise snapshot"):
            load(io.BytesIO(foreign))


def test_a_flipped_bit_is_refused_or_harmless(data):
    refused = 0
    for place in range(0, len(data), 37):
        damaged = bytearray(data)
        damaged[place] ^= 4
        try:
            assert saved(load(io.BytesIO(damaged))) == data
        except SnapshotError:
            refused += 1
    assert refused > len(data) // 37 // 2


def test_a_newer_format_asks_for_an_upgrade(data, monkeypatch):
    content = snapshot.unpack(data)
    with monkeypatch.context() as future:
        future.setattr(snapshot, "VERSION", snapshot.VERSION + 1)
        newer = snapshot.pack(*content)
    with pytest.raises(NewerFormatError, match="Upgrade nearwise"):
        load(io.BytesIO(newer))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda array: np.concatenate([array, array]),
        lambda array: array.astype(np.int8),
        lambda array: np.full(array.shape, np.inf if array.dtype.kind == "f" else -1).astype(
            array.dtype if array.dtype != np.uint64 else np.int64
        ),
    ],
)
def test_every_array_is_checked(data, spoil):
    header, arrays = snapshot.unpack(data)
    for name, array in arrays.items():
        if not array.size:
            continue
        with pytest.raises(SnapshotError, match="damaged"):
            load(io.BytesIO(snapshot.pack(header, arrays | {name: spoil(array)})))


def test_every_part_of_the_header_is_checked(data):
    header, arrays = snapshot.unpack(data)
    for name in header:
        for value in (None, [[]], {"a": 1}):
            with pytest.raises(SnapshotError, match="damaged"):
                load(io.BytesIO(snapshot.pack(header | {name: value}, arrays)))


def test_a_published_factor_that_is_not_triangular_is_refused():
    header, arrays = snapshot.unpack(saved(fitted(OnlineLDML(), *buried(100))))
    arrays["metric_factor"][0, -1] = 0.5
    with pytest.raises(SnapshotError, match="metric_factor"):
        load(io.BytesIO(snapshot.pack(header, arrays)))

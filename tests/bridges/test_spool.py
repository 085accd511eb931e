import sqlite3
from contextlib import closing

import pytest

from nearwise_service.bridges.spool import open_spool
from nearwise_service.bridges.values import BridgeRow


def test_only_committed_rows_last(tmp_path):
    with open_spool(tmp_path / "state", "mqtt pump", 9) as spool:
        spool.add([BridgeRow(0, {"a": 1.5}, serial=7)])
        spool.commit()
        spool.add([BridgeRow(1, {"a": 2.5})])
    with open_spool(tmp_path / "state", "mqtt pump", 9) as spool:
        (row,) = spool.oldest(9)
        assert row.body == b'{"time":"1970-01-01T00:00:00Z","values":{"a":1.5}}'
        assert (spool.pending, spool.lowest_serial()) == (1, 7)


@pytest.mark.parametrize(
    ("change", "owner", "message"),
    [
        ("SELECT 1", "mqtt tank", "belongs to `bridge mqtt pump`"),
        ("PRAGMA application_id = 0", "mqtt pump", "not a bridge's state file"),
        ("PRAGMA user_version = 3", "mqtt pump", "written by a newer nearwise"),
    ],
)
def test_another_file_is_refused_and_left_alone(tmp_path, change, owner, message):
    path = tmp_path / "state"
    with open_spool(path, "mqtt pump", 9):
        pass
    with closing(sqlite3.connect(path)) as database:
        database.execute(change)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message), open_spool(path, owner, 9):
        pass
    assert path.read_bytes() == before


@pytest.mark.parametrize("said", [{}, {"announced": {"id": 4, "fault": "leak", "end": None}}])
def test_the_open_alarm_of_an_older_file_is_still_followed(tmp_path, said):
    path = tmp_path / "state"
    with open_spool(path, "mqtt pump", 9) as spool:
        spool.add([BridgeRow(0, {"a": 1.5})])
        for name, value in {"open": 4, **said}.items():
            spool.note(name, value)
        spool.commit()
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 1")
    for _ in range(2):
        with open_spool(path, "mqtt pump", 9) as spool:
            alarm = spool.recall("sudden alarm")
            assert (alarm["id"], alarm["kind"], spool.pending) == (4, "sudden", 1)
            assert alarm["fault"] == ("leak" if said else None)


def test_a_missing_folder_is_named(tmp_path):
    path = tmp_path / "absent" / "state"
    with pytest.raises(OSError, match="Check its folder"), open_spool(path, "mqtt pump", 9):
        pass

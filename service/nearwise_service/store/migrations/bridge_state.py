"""The state file of a bridge, which is upgraded in one transaction when it is opened."""

import sqlite3

import orjson


def to_version_2(database: sqlite3.Connection) -> None:
    """Version 1 kept the id of the one open alarm, and mostly what was last said of it."""
    sql = "SELECT name, value FROM notes WHERE name IN ('open', 'announced')"
    notes = {name: orjson.loads(value) for name, value in database.execute(sql)}
    database.execute("DELETE FROM notes WHERE name IN ('open', 'announced')")
    if notes.get("open"):
        alarm = {"id": notes["open"], "fault": None, "kind": "sudden", "notices": 1}
        said = orjson.dumps(alarm | notes.get("announced", {}))
        database.execute("INSERT INTO notes VALUES ('sudden alarm', ?)", (said,))
    database.execute("PRAGMA user_version = 2")
    database.commit()

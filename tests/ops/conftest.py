import pytest


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """An empty store of each kind."""
    if request.param == "sqlite":
        return tmp_path / "nearwise.db"
    return request.getfixturevalue("database").new_schema()

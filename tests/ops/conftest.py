import pytest

from tests.servers import POSTGRES_PROGRAMS, postgres


@pytest.fixture(scope="package")
def database():
    if POSTGRES_PROGRAMS is None:
        pytest.skip("PostgreSQL is not installed")
    with postgres() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """An empty store of each kind."""
    if request.param == "sqlite":
        return tmp_path / "nearwise.db"
    return request.getfixturevalue("database").new_schema()

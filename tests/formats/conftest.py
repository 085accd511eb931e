import pytest


@pytest.fixture
def small_chunks(monkeypatch):
    """Makes a file of a few thousand cells a long one."""
    monkeypatch.setattr("nearwise_service.formats.table.CHUNK_CELLS", 500)

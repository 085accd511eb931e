import pytest


@pytest.fixture
def small_chunks(monkeypatch):
    """Makes a file of a few thousand cells a long one."""
    for module in ("grid", "ordering"):
        monkeypatch.setattr(f"nearwise_service.formats.{module}.CHUNK_CELLS", 500)

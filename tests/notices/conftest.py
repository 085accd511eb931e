from tests.service.conftest import location

__all__ = ["location"]

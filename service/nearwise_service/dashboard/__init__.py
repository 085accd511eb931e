"""The dashboard at `/` and the API's reference at `/docs`: static clients of the public API."""

from nearwise_service.dashboard.files import mount

__all__ = ["mount"]

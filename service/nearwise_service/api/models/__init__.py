"""The routes below /v1/models."""

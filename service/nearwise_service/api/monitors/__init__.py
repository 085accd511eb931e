"""The routes below /v1/monitors."""

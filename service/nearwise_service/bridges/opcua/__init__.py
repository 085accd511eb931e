"""The OPC UA bridge. `bridge` is its main loop, and `subscription` keeps the values."""

"""The OPC UA bridge. `bridge` is its main loop, and `nodes` keeps the variables' values."""

"""The MQTT bridge. `bridge` is its main loop, and `inbox` turns messages into rows."""

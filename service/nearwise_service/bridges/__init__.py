"""Clients that carry readings from MQTT and OPC UA to a monitor.

A source turns what it hears into rows (`assembly`) and keeps them on disk (`spool`) until the
service has stored them (`sender`). A row's time is fixed before it is first sent, and the service
keeps one reading for each time, so sending a row again is always safe.
"""

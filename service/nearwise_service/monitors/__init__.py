"""Monitors on the runtime: a `ProcessMonitor`, with its readings, alarms and events as history."""

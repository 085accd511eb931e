"""Trials of the library on a table, with no server: what `evaluate` and `backtest` compute."""

"""Normal operation: fitting it, its modes, its limit, and marks. A `Baseline` never changes."""

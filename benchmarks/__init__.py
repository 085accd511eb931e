"""The measurements behind every figure in docs/. Run `python -m benchmarks --help`."""

"""One module a suite, each with a docstring and a function `run(bench)`.

A suite is found by its file name. Modules whose names start with an underscore are not suites.
"""

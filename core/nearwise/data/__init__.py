"""Users' rows, keys, parameters and times, checked as the library checks them.

For programs that are built on nearwise, as its service is. `bounds`, `keys`, `messages`,
`parameters` and `times` import quickly; `features` and `encoding` load numba.
"""

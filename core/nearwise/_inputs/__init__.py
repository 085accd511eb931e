"""Users' rows, keys, parameters and times, checked at the edge. Private."""

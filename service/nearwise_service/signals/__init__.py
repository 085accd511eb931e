"""What files and live sources agree on: qualities, counts of time, wall clocks and held values.

It needs only the standard library, since a bridge may run on a small gateway.
"""

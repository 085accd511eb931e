"""Taught faults: their signatures, and the library that names rows by them. Neither changes."""

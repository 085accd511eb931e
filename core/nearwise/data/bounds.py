"""The bound on a value, for the library, the file reader and the bridges."""

LARGEST = 1e150  # Squares of anything larger come close to overflow.

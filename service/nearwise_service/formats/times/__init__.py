"""The times of a file: their spellings, their columns and their zones."""

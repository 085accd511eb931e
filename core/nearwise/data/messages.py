"""Users' text inside an error or a warning."""

LONGEST = 60


def quoted(*texts: object, most: int = 8) -> str:
    """Return the first few of some names or values, each in quotes and cut to a readable length."""
    shown = [
        repr(text if len(text) <= LONGEST else f"{text[: LONGEST - 3]}...")
        for text in map(str, texts[:most])
    ]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return (", ".join(shown) or "none") + more

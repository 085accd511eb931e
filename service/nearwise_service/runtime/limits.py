"""The limits on a request's rows, which are the same for every kind of resource."""

from collections.abc import Sequence
from typing import Any

from nearwise.errors import InputError
from nearwise_service.errors import TooLarge
from nearwise_service.settings import Limits


def check_shape(rows: int, features: int, limits: Limits) -> None:
    if rows > limits.max_rows:
        raise TooLarge(
            f"The request has {rows:,} rows, and the limit is {limits.max_rows:,} "
            "(NEARWISE_MAX_ROWS). Send it in parts."
        )
    if features > limits.max_features:
        raise InputError(
            f"That makes {features:,} features, and the limit is {limits.max_features:,} "
            "(NEARWISE_MAX_FEATURES). Check that names do not change from row to row."
        )
    if rows * features > limits.max_values:
        raise TooLarge(
            f"{rows:,} rows of {features:,} features are over {limits.max_values:,} values "
            "(half of NEARWISE_MAX_BODY_BYTES). Send the request in parts."
        )


def check_lengths(what: str, texts: Sequence[Any], limits: Limits) -> None:
    """Refuse a long name, label or id. `{}` in `what` stands for its place."""
    limit = limits.max_name_length
    for text in texts:
        if text and len(text) > limit:
            raise InputError(
                f"{what.format(texts.index(text))} {text[:40]!r}... is over {limit} characters "
                "(NEARWISE_MAX_NAME_LENGTH). Shorten it."
            )

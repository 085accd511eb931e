"""Metric learners for a table that is all there: scikit-learn transformers."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        "nearwise.batch needs scikit-learn, the extra named sklearn: pip install scikit-learn",
        name="sklearn",
    )

from nearwise.batch.itml import ITML
from nearwise.batch.ldml import LDML

__all__ = ["ITML", "LDML"]

"""Many arrays as one argument.

At each call of a kernel, numba works out the type of every array and unwraps it. A learner has two
dozen, so that takes as long as learning a row does. In a bundle they are unwrapped once.
"""

import operator
from typing import Any

from numba import types
from numba.experimental import structref

from nearwise._kernels.jit import allocating_kernel


class Bundle(structref.StructRefProxy):  # type: ignore[misc]
    """Kernels read its tuple of `parts`, whose arrays are shared and not copied."""

    parts: tuple[Any, ...]


@structref.register
class _BundleType(types.StructRef):  # type: ignore[misc]
    """The numba type of a bundle."""


structref.define_proxy(Bundle, _BundleType, ["parts"])


class Bundler:
    """Makes bundles, and reuses the last while its parts are the same objects."""

    def __init__(self) -> None:
        self._last: tuple[tuple[Any, ...], Bundle] | None = None

    def bundle(self, *parts: Any) -> Bundle:
        """Return a bundle of these parts."""
        last = self._last
        if last is None or not all(map(operator.is_, parts, last[0])):
            last = self._last = parts, _bundle(parts)
        return last[1]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Bundler, ()  # A copy of a learner has arrays of its own.


@allocating_kernel
def _bundle(parts: tuple[Any, ...]) -> Bundle:
    return Bundle(parts)

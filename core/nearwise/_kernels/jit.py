"""How kernels are compiled, and how their machine code is kept on disk."""

import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would assume that NaN, our missing value, never occurs.
OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}

_stamps: dict[str, int] = {}


def kernel(function: Function) -> Function:
    """Compile a function that makes no array, so that slicing costs no reference counting."""
    return _compile(function, _nrt=False)


def inline_kernel(function: Function) -> Function:
    """Compile a short `kernel` into each of its callers."""
    return _compile(function, _nrt=False, forceinline=True)


def allocating_kernel(function: Function) -> Function:
    """Compile a function that makes or returns arrays."""
    return _compile(function, _nrt=True)


def intrinsic(function: Callable[..., Any]) -> Any:
    """Let kernels call a function that emits its own machine code."""
    _stamp(function)
    return numba.extending.intrinsic(function)


def _compile(function: Function, **options: bool) -> Function:
    # numba names a cache file after the function and overlooks edits to callees in other files.
    function.__qualname__ += f"_{_stamp(function):08x}"
    try:
        return cast(Function, numba.njit(cache=True, **OPTIONS, **options)(function))
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return cast(Function, numba.njit(**OPTIONS, **options)(function))


def _stamp(function: Callable[..., Any]) -> int:
    """Return a checksum of a kernel's module and of the kernel modules that it imports."""
    if function.__module__ not in _stamps:
        imported = {
            value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
            for value in function.__globals__.values()
        }
        inherited = sum(stamp for module, stamp in _stamps.items() if module in imported)
        source = Path(inspect.getfile(function)).read_bytes()
        _stamps[function.__module__] = zlib.crc32(source, inherited % 2**32)
    return _stamps[function.__module__]

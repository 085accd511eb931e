"""How kernels, the functions that numba compiles, are declared and kept on disk."""

import contextlib
import hashlib
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would assume that NaN, our missing value, never occurs.
OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
TOOLCHAIN = {"llvmlite", "numba", "numpy"}  # A stamp has their versions in place of their code.


def kernel(function: Function) -> Function:
    """Compile a function that makes no array, so that slicing costs no reference counting."""
    return _compile(function, _nrt=False)


def inline_kernel(function: Function) -> Function:
    """Compile a short `kernel` into each of its callers."""
    return _compile(function, _nrt=False, forceinline=True)


def allocating_kernel(function: Function) -> Function:
    """Compile a function that makes or returns arrays."""
    return _compile(function, _nrt=True)


def _compile(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(**OPTIONS, **options)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: each process compiles.
        dispatcher._cache = _StampedCache(dispatcher)
    return cast(Function, dispatcher)


class _StampedCache(FunctionCache):  # type: ignore[misc]
    """Names each file of machine code by a stamp: a hash of all that went into it.

    numba's own cache looks only at the kernel's source file, so it overlooks a change to a
    callee, a constant or a named tuple in another.
    """

    def __init__(self, dispatcher: Any) -> None:
        super().__init__(dispatcher.py_func)
        self._dispatcher = dispatcher

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        self._select_file(sig)
        return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        self._select_file(sig)
        super().save_overload(sig, data)

    def _select_file(self, signature: Any) -> None:
        versions = [sys.version, *(sys.modules[name].__version__ for name in sorted(TOOLCHAIN))]
        inputs = versions, numba.config.BOUNDSCHECK, self._dispatcher, signature
        stamp = hashlib.sha256("\n".join(_describe(inputs, set())).encode()).hexdigest()[:20]
        name = f"{self._py_func.__name__}-{stamp}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, stamp)


def _describe(value: Any, seen: set[FunctionType]) -> Iterator[str]:
    """Yield text that changes with a value, and with any code or constant that it refers to."""
    parts: Any = ()
    if isinstance(value, numba.core.dispatcher.Dispatcher):
        parts = sorted(value.targetoptions.items()), value.py_func
    elif isinstance(value, numba.extending._Intrinsic):
        parts = [value._defn]
    elif isinstance(value, numba.types.Type):
        yield value.name
        parts = [getattr(value, name, None) for name in ("instance_class", "types", "_fields")]
    elif isinstance(value, FunctionType | type):
        yield f"{value.__module__}.{value.__qualname__}"
        if isinstance(value, type):
            parts = getattr(value, "_fields", None), getattr(value, "_field_defaults", None)
        elif value not in seen and value.__module__.partition(".")[0] not in TOOLCHAIN:
            seen.add(value)
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            parts = value.__defaults__, cells, list(_ingredients(value.__code__, value))
    elif isinstance(value, tuple | list | set | frozenset):
        yield f"{len(value)} items"
        parts = value if isinstance(value, tuple | list) else sorted(value, key=repr)
    else:
        yield repr(value.tolist() if isinstance(value, np.ndarray) else value)
    for part in parts:
        yield from _describe(part, seen)


def _ingredients(code: CodeType, function: FunctionType) -> Iterator[Any]:
    """Yield a function's instructions and constants, and the global values that it names."""
    yield code.co_code, code.co_names, code.co_varnames
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _ingredients(constant, function)
        elif constant is not function.__doc__:
            yield constant
    scopes = [function.__globals__]
    for scope in scopes:  # It grows by each module that is named, as in `simd.dot`.
        for value in (scope[name] for name in code.co_names if name in scope):
            if not isinstance(value, ModuleType):
                yield value
            elif value.__name__ not in TOOLCHAIN and all(vars(value) is not s for s in scopes):
                scopes.append(vars(value))

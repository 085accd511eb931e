"""How kernels, the functions that numba compiles, are declared and kept on disk."""

import contextlib
import functools
import gc
import hashlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
import numpy as np
from numba import types
from numba.core import compiler, ir
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import PreLowerStripPhis

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = {
    "nopython": True,
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},  # All of it would assume away NaN, our missing value.
}
PASSES = {
    "translate_bytecode",
    "fixup_args",
    "ir_processing",
    "dead_branch_prune",
    "generic_rewrites",
    "reconstruct_ssa",
    "nopython_type_inference",
    "strip_phis",
    "native_lowering",
    "nopython_backend",
}
_SOURCE = hashlib.sha256(Path(__file__).read_bytes()).digest()  # It decides how all are compiled.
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


def intrinsic(function: Callable[..., Any]) -> Any:
    """Let kernels call a function that emits LLVM's instructions itself."""
    return numba.extending.intrinsic(function)


def _compile(function: Function, **options: bool) -> Function:
    return cast(Function, _Kernel(function, targetoptions=OPTIONS | options))


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """A kernel, which gets machine code of its own only when Python calls it.

    numba would optimise each callee, make machine code and a Python wrapper for it, and then do the
    same again within every caller. That was over half of the time to compile.
    """

    def __init__(self, function: Callable[..., Any], targetoptions: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=targetoptions, pipeline_class=_Compiler)
        self.callees: dict[tuple[Any, ...], Any] = {}
        with contextlib.suppress(RuntimeError):  # No folder is writable: each process compiles.
            self._cache = _StampedCache(self)

    @property
    def _numba_type_(self) -> Any:
        return _CalleeType(self)

    def compile(self, sig: Any) -> Any:
        """Compile with the garbage collector paused: its searches took a seventh of the time."""
        with contextlib.ExitStack() as stack:
            if gc.isenabled():
                gc.disable()
                stack.callback(gc.enable)
            return super().compile(sig)

    def compile_callee(self, args: tuple[Any, ...]) -> Any:
        """Translate the kernel to LLVM's instructions, for other kernels to link in."""
        if args not in self.callees:
            flags = compiler.Flags()
            self.targetdescr.options.parse_as_flags(flags, self.targetoptions)
            flags.no_compile = flags.no_cpython_wrapper = True
            library = _CalleeLibrary(self.targetctx.codegen(), self.py_func.__name__)
            contexts = self.typingctx, self.targetctx
            pipeline = _Compiler(*contexts, library, args, None, flags, {})
            result = pipeline.compile_extra(self.py_func)
            self.targetctx.insert_user_function(result.fndesc, result.fndesc, [library])
            self.callees[args] = result
        return self.callees[args]


class _CalleeType(types.Dispatcher):  # type: ignore[misc]
    """A kernel as other kernels see it. A constant argument is not a reason to compile again."""

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        pysig, args = self.dispatcher.fold_argument_types(args, kws)
        result = self.dispatcher.compile_callee(tuple(map(types.unliteral, args)))
        return result.signature.replace(pysig=pysig)

    def get_impl_key(self, sig: Any) -> Any:
        return self.dispatcher.compile_callee(sig.args).fndesc


numba.extending.register_model(_CalleeType)(numba.extending.models.OpaqueModel)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """LLVM's instructions for a kernel, optimised once, when its callees have been linked in."""

    def add_linking_library(self, library: Any) -> None:
        super().add_linking_library(library)
        if isinstance(library, _CalleeLibrary):  # It has left its own callees to be linked here.
            self._linking_libraries += dict.fromkeys(library._linking_libraries)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # LLVM may drop the unused arguments of an internal function, and each array is seven.
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = llvm.Linkage.internal
        # Unrolling doubles the time to compile, for loops that go round only a few times.
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()  # numba's own, which drops needless reference counting.
        passes.run(self._final_module, builder)


class _CalleeLibrary(_Library):
    """Instructions that are only ever linked into others."""

    def finalize(self) -> None:
        self._finalized = True


class _Flags(compiler.Flags):  # type: ignore[misc]
    """A kernel's options, which numba copies for the builtins that it calls, such as `min`.

    numba compiles a builtin again for each set of options, and compares the sets at every call.
    That took a tenth of the time, so all kernels hand on one of two sets, known by identity.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__

    def copy(self) -> Any:
        return _builtins_flags(self.nrt)


@functools.cache
def _builtins_flags(nrt: bool) -> Any:
    options = OPTIONS | {"_nrt": nrt, "forceinline": True}
    return CPUDispatcher.targetdescr.options.parse_as_flags(_Flags(), options)


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.flags = _Flags(self.state.flags)
        if self.state.library is None:
            self.state.library = _Library(self.state.targetctx.codegen(), function.__name__)
            self.state.library.enable_object_caching()
        return super().compile_extra(function)

    def define_pipelines(self) -> Any:
        """Leave out the passes for what no kernel has, such as closures and `with` blocks."""
        [pipeline] = super().define_pipelines()
        # Legalization marks where each variable dies, which only reference counting needs.
        needed = PASSES | {"ir_legalization"} if self.state.flags.nrt else PASSES
        pipeline.passes = [step for step in pipeline.passes if step[0].name() in needed]
        pipeline.add_pass_after(_UnsignedIndices, PreLowerStripPhis)
        pipeline.finalize()
        return [pipeline]


@register_pass(mutates_CFG=False, analysis_only=False)
class _UnsignedIndices(FunctionPass):  # type: ignore[misc]
    """Spare each index its test for a negative value, which was a twentieth of a row's time.

    So in a kernel, only a lone constant may count from the end, as in `scores[-1]`.
    """

    _name = "nearwise_unsigned_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for node, call in list(state.calltypes.items()):
            indexes = type(node) is ir.SetItem or getattr(node, "op", None) == "getitem"
            if indexes and isinstance(call.args[0], types.Array):
                del state.calltypes[node]
                array, index, *value = call.args
                state.calltypes[node] = call.replace(args=(array, _unsigned(index), *value))
        return True


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.BaseTuple):
        return types.BaseTuple.from_types(list(map(_unsigned, index)))
    return types.uintp if type(index) is types.Integer else index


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
        inputs = versions, _SOURCE, numba.config.BOUNDSCHECK, self._dispatcher, signature
        stamp = hashlib.sha256("\n".join(_describe(inputs, set())).encode()).hexdigest()[:20]
        name = f"{self._py_func.__name__}-{stamp}"
        self._cache_file = IndexDataCacheFile(self.cache_path, name, stamp)


def _describe(value: Any, seen: set[FunctionType]) -> Iterator[str]:
    """Yield text that changes with a value, and with any code or constant that it refers to."""
    parts: Any = ()
    if isinstance(value, CPUDispatcher):
        parts = sorted(value.targetoptions.items()), value.py_func
    elif isinstance(value, numba.extending._Intrinsic):
        parts = [value._defn]
    elif isinstance(value, types.Type):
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

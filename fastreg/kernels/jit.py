"""Compiling kernels on first use, and caching them on disk.

There are three kinds. Python calls an `entry`. An `inner` kernel is compiled into each of its callers.
A `linked` kernel is large and shared, so it is compiled and cached once and called by name.
"""

import contextlib
import gc
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import llvmlite.binding
import numba
from numba import types
from numba.core import event
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock as COMPILING
from numba.extending import typeof_impl

from fastreg.kernels.pipeline import OPTIONS, register_subroutine
from fastreg.kernels.simd.staging import BOUNDS_CHECKED, Function, numba_type_of

Compiled = TypeVar("Compiled")

INT, BOOL = types.int64, types.boolean

_inner_kernels: set[Callable] = set()
_KERNEL_IMPORT = re.compile(r"^from (fastreg\.kernels[\w.]*) import", re.MULTILINE)

# A lock that another thread holds at a fork stays locked in the child, so a fork first takes the compilers'.
# The hooks run in reverse, which takes Numba's lock before llvmlite's, as compiling does.
if hasattr(os, "register_at_fork"):
    for _lock in (llvmlite.binding.ffi.lib._lock, COMPILING):
        _release = partial(_lock.__exit__, None, None, None)
        os.register_at_fork(before=_lock.__enter__, after_in_parent=_release, after_in_child=_release)


def reads(dtype: str, ndim: int = 1, layout: Literal["C", "F", "A"] = "C") -> types.Array:
    """An input array. A read-only signature takes writable arrays too, so one compilation serves both."""
    return types.Array(getattr(types, dtype), ndim, layout, readonly=True)


def writes(dtype: str, ndim: int = 1) -> types.Array:
    return types.Array(getattr(types, dtype), ndim, "C")


def inner(function: Function) -> Function:
    _inner_kernels.add(function)
    register_subroutine(function, inline=False)
    return function


def inlined(function: Function) -> Function:
    """As `inner`, for a kernel whose loops should be unrolled by its caller's constants."""
    _inner_kernels.add(function)
    register_subroutine(function, inline=True)
    return function


class Linked:
    """A kernel that is compiled as a C function, which other kernels call by its symbol."""

    def __init__(self, function: Callable) -> None:
        # Numba cannot take a boolean back from a C call, so flags cross as integers.
        kinds = [int if kind is bool else kind for kind in function.__annotations__.values()]
        *arguments, result = map(numba_type_of, kinds)
        self.function = function
        self.signature = result(*arguments)
        self.symbol = f"fastreg_{function.__name__}"
        self._compiled: CFunc | None = None

    def load(self) -> None:
        if self._compiled is None:
            self._compiled = _build(self.function, self._compile)
            llvmlite.binding.add_symbol(self.symbol, self._compiled.address)

    def _compile(self, cache: bool) -> CFunc:
        return numba.cfunc(self.signature, cache=cache, **OPTIONS)(self.function)


@typeof_impl.register(Linked)
def _typeof_linked(kernel: Linked, _: object) -> types.Type:
    return types.ExternalFunction(kernel.symbol, kernel.signature)


def linked(function: Function) -> Function:
    # An IndexError cannot cross a C call, so a kernel whose bounds are checked is inlined instead.
    return inner(function) if BOUNDS_CHECKED else cast(Function, Linked(function))


class Entry:
    """A kernel for Python to call, without the GIL. One signature serves every dtype, layout and width."""

    def __init__(self, function: Callable, signature: tuple[types.Type, ...]) -> None:
        self._function = function
        self._signature = signature
        self.call: Callable = self._compile_and_call

    def __call__(self, *arguments: object) -> Any:
        return self.call(*arguments)

    def _compile_and_call(self, *arguments: object) -> object:
        with COMPILING:
            if self.call == self._compile_and_call:
                with event.install_listener("numba:compile", _NOTICE):
                    self.call = _build(self._function, self._compile)
        return self.call(*arguments)

    def _compile(self, cache: bool) -> Callable:
        return compile_for_python(self._function, self._signature, cache)


def compile_for_python(function: Callable, signature: Any, cache: bool) -> Any:
    options: Any = OPTIONS | {"nogil": True, "no_cfunc_wrapper": True}
    return numba.njit([signature], cache=cache, **options)(function)


def entry(*signature: types.Type) -> Callable[[Callable], Entry]:
    return lambda function: Entry(function, signature)


@contextlib.contextmanager
def _few_collections() -> Iterator[None]:
    """The compiler makes so many objects that the usual search for garbage takes a tenth of its time."""
    usual = gc.get_threshold()
    gc.set_threshold(*(30 * each for each in usual))
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _load_callees(function: Callable) -> None:
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        if isinstance(callee, Linked):
            callee.load()
        elif callable(callee) and callee in _inner_kernels:
            _load_callees(callee)


def _build(function: Callable, compile_: Callable[[bool], Compiled]) -> Compiled:
    _load_callees(function)
    # Numba's cache watches only the function's own file. Its file names come from `__qualname__`,
    # so a digest of all that it imports keeps a caller from outliving a change to its callees.
    function.__qualname__ = f"{function.__name__}_{_sources_digest(function.__module__)}"
    with _few_collections():
        return _cached_if_possible(function, compile_)


def _cached_if_possible(function: Callable, compile_: Callable[[bool], Compiled]) -> Compiled:
    try:
        try:
            return compile_(True)
        except (EOFError, pickle.UnpicklingError):  # a damaged cache file; `recompile` empties the index
            numba.njit(cache=True)(function).recompile()
            return compile_(True)
    except (RuntimeError, OSError):  # no cache folder is writable, or the disk is full
        return compile_(False)


@cache
def _sources_digest(module: str) -> str:
    """Of a module, and of all the kernel modules that it imports, directly or not."""
    digest = hashlib.sha256(repr(BOUNDS_CHECKED).encode())
    modules = [module]
    for name in modules:
        source = _source_of(name)
        digest.update(source.encode())
        modules += sorted(set(_KERNEL_IMPORT.findall(source)).difference(modules))
    return digest.hexdigest()[:12]


@cache
def _source_of(module: str) -> str:
    return Path(str(sys.modules[module].__file__)).read_text("utf-8")


class _CompileNotice(event.Listener):
    """Tells someone at a terminal, once, why the call is taking seconds."""

    given = False

    def on_start(self, _: event.Event) -> None:
        if not self.given:
            self.given = True
            with contextlib.suppress(AttributeError, ValueError):  # stderr may be absent or closed
                if sys.stderr.isatty():
                    print("fastreg: compiling kernels for this machine (once) ...", file=sys.stderr)

    def on_end(self, _: event.Event) -> None:
        pass


_NOTICE = _CompileNotice()

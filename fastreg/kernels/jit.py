"""Compiling kernels on first use, and caching them on disk.

There are three kinds. Python calls an `entry`. An `inner` kernel is compiled into each of its callers.
A `linked` kernel is large and shared, so it is compiled and cached once and called by name.
"""

import contextlib
import hashlib
import pickle
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
from numba import types
from numba.core import event
from numba.extending import register_jitable, typeof_impl

from fastreg.kernels.simd.staging import BOUNDS_CHECKED, numba_type_of

Function = TypeVar("Function", bound=Callable[..., Any])

INT, BOOL = types.int64, types.boolean

# No fastmath: it would delete the NaN checks and the compensation terms.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_compiling = threading.RLock()


def reads(dtype: str, ndim: int = 1, layout: Any = "C") -> types.Array:
    """An input array. A read-only signature takes writable arrays too, so one compilation serves both."""
    return types.Array(getattr(types, dtype), ndim, layout, readonly=True)


def writes(dtype: str, ndim: int = 1) -> types.Array:
    return types.Array(getattr(types, dtype), ndim, "C")


def inner(function: Function) -> Function:
    _inner_kernels.add(function)
    return cast(Function, register_jitable(**_OPTIONS)(function))


_inner_kernels: set[Callable[..., Any]] = set()


class Linked:
    def __init__(self, function: Any) -> None:
        # Numba cannot take a boolean back from a C call, so flags cross as integers.
        kinds = [int if kind is bool else kind for kind in function.__annotations__.values()]
        *arguments, result = map(numba_type_of, kinds)
        self.function, self.signature = function, result(*arguments)
        self.symbol, self._compiled = f"fastreg_{function.__name__}", None

    def load(self) -> None:
        if self._compiled is None:
            self._compiled = compiled = _build(self.function, self._compile)
            llvmlite.binding.add_symbol(self.symbol, compiled.address)

    def _compile(self, cache: bool) -> Any:
        return numba.cfunc(self.signature, cache=cache, error_model="numpy")(self.function)


@typeof_impl.register(Linked)
def _typeof_linked(kernel: Linked, _: Any) -> types.Type:
    return types.ExternalFunction(kernel.symbol, kernel.signature)


def linked(function: Function) -> Function:
    # An IndexError cannot cross a C call.
    return inner(function) if BOUNDS_CHECKED else cast(Function, Linked(function))


class Entry:
    """Compiled for one signature, whatever the data's dtype, layout or width. It releases the GIL."""

    def __init__(self, function: Any, signature: tuple[types.Type, ...]) -> None:
        self._function, self._signature = function, signature
        self.call: Callable[..., Any] = self._compile_and_call

    def __call__(self, *arguments: Any) -> Any:
        return self.call(*arguments)

    def _compile_and_call(self, *arguments: Any) -> Any:
        with _compiling:
            if self.call == self._compile_and_call:
                with event.install_listener("numba:compile", _NOTICE):
                    self.call = _build(self._function, self._compile)
        return self.call(*arguments)

    def _compile(self, cache: bool) -> Any:
        return numba.njit([self._signature], cache=cache, nogil=True, **_OPTIONS)(self._function)


def entry(*signature: types.Type) -> Callable[[Callable[..., Any]], Entry]:
    return lambda function: Entry(function, signature)


def _load_callees(function: Any) -> None:
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        if isinstance(callee, Linked):
            callee.load()
        elif callable(callee) and callee in _inner_kernels:
            _load_callees(callee)


def _build(function: Any, compile_: Callable[[bool], Any]) -> Any:
    _load_callees(function)
    # Numba's cache watches only the function's own file. Its file names come from `__qualname__`,
    # so a digest of all the kernels there keeps a caller from outliving a change to its callees.
    function.__qualname__ = f"{function.__name__}_{_sources_digest()}"
    try:
        try:
            return compile_(True)
        except (EOFError, pickle.UnpicklingError):  # a damaged cache file; `recompile` empties the index
            numba.njit(cache=True)(function).recompile()
            return compile_(True)
    except (RuntimeError, OSError):  # no cache folder is writable, or the disk is full
        return compile_(False)


@cache
def _sources_digest() -> str:
    digest = hashlib.sha256(repr(BOUNDS_CHECKED).encode())
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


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

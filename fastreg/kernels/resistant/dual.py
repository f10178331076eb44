"""Kernels that both kernels and Python can call.

The search for a fit is written once, as `inner` kernels. Compiled, it runs a short fit on one thread. For a
long fit Python runs the same code, and each of its passes over the rows is shared among the threads.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from numba import types
from numba.extending import overload

from fastreg.kernels.jit import Entry
from fastreg.kernels.simd.staging import Function

_OPTIONS: Any = {"error_model": "numpy", "no_cfunc_wrapper": True}


def dual(*signature: types.Type) -> Callable[[Function], Function]:
    """From Python, a first argument that has a method of the kernel's name is asked to make the calls."""

    def decorate(function: Function) -> Function:
        compiled = Entry(function, signature)

        @wraps(function)
        def call(first: object, *rest: object) -> object:
            share_out = getattr(first, function.__name__, None)
            return compiled(first, *rest) if share_out is None else share_out(compiled, *rest)

        overload(call, jit_options=_OPTIONS, strict=False)(lambda *_: function)
        return cast(Function, call)

    return decorate

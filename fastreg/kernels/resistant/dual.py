"""Kernels that both kernels and Python can call.

The search for a fit is written once. Compiled, it runs a short fit on one thread. For a long fit Python runs
the same code, and each of its passes over the rows is shared among the threads.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.cpu import CPUContext
from numba.core.typing.templates import Signature, make_concrete_template
from numba.extending import lower_builtin, typeof_impl

from fastreg.kernels.jit import COMPILING, Linked, compile_for_python
from fastreg.kernels.simd.staging import Emitter, Function, expose


class _Compiled(NamedTuple):
    call: Callable
    address: int


class Dual(Linked):
    """A kernel that is compiled once, and that other kernels call by its symbol."""

    def __init__(self, function: Callable, signature: Signature) -> None:
        self.function = function
        self.signature = signature
        self.symbol = f"fastreg_dual_{function.__name__}"
        self.numba_type = types.Function(make_concrete_template(self.symbol, self, [signature]))
        self._compiled: Any = None
        lower_builtin(self, types.VarArg(types.Any))(self._emit_call)

    def __call__(self, first: object, *rest: object) -> Any:
        """If the first argument stands in for rows, it may have a method of this name, to share the work."""
        if self._compiled is None:
            with COMPILING:
                self.load()
        if isinstance(first, tuple | np.ndarray):
            return self._compiled.call(first, *rest)
        share_out = getattr(first, self.function.__name__, None)
        return self.function(first, *rest) if share_out is None else share_out(self._compiled.call, *rest)

    def _compile(self, cache: bool) -> Any:
        call = compile_for_python(self.function, self.signature, cache)
        (compiled,) = call.overloads.values()
        return _Compiled(call, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    def _emit_call(
        self, context: CPUContext, builder: ir.IRBuilder, call: Signature, values: tuple
    ) -> ir.Value:
        """In Numba's own convention, which passes on an error from a check of bounds."""
        convention = context.call_conv
        kind = convention.get_function_type(call.return_type, call.args)
        callee = cgutils.get_or_insert_function(builder.module, kind, self.symbol)
        status, result = convention.call_function(builder, callee, call.return_type, call.args, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result


@typeof_impl.register(Dual)
def _typeof_dual(kernel: Dual, _: object) -> types.Type:
    return kernel.numba_type


def dual(result: types.Type, *arguments: types.Type) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        return cast(Function, Dual(function, result(*arguments)))

    return decorate


def compile_small() -> None:
    """Keep LLVM from unrolling the calling kernel's loops. Short ones gain nothing, and compile slowly.

    In Python this does nothing.
    """


def _mark_as_small() -> None:
    Emitter.builder.function.attributes.add("optsize")


expose(compile_small, _mark_as_small, lambda: types.none)

"""Numba's compiler, less the steps that kernels do not need. They took a third of its time.

Numba optimises each function alone, then with its callees, and makes machine code of every callee too. Here
code is optimised once, when it has all its callees. If Numba renames a step, that step just runs again.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager
from numba.core.cpu import CPUContext
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global
from numba.extending import lower_builtin

# Kernels have no closures and no array expressions, and leave inlining to LLVM.
_NEEDLESS_PASSES = {"InlineClosureLikes", "InlineInlinables", "InlineOverloads", "NopythonRewrites"}


class _Code(JITCodeLibrary):
    """LLVM code that is optimised only as a whole."""

    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        module.data_layout = self.codegen._data_layout


class _SubroutineCode(_Code):
    """LLVM code that is only ever linked into other code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Pipeline(compiler.Compiler):
    """What Numba does with a kernel."""

    code = _Code

    def define_pipelines(self) -> list[PassManager]:
        state = self.state
        state.library = self.code(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        manager.passes = [each for each in manager.passes if each[0].__name__ not in _NEEDLESS_PASSES]
        manager.finalize()
        return [manager]

    def compile_extra(self, function: Callable) -> Any:
        """Without the intermediate code, which every later search for garbage would have to go through."""
        result: Any = super().compile_extra(function)
        return result._replace(type_annotation=None, call_helper=None, metadata={})


class _SubroutinePipeline(_Pipeline):
    """The same, for a kernel that only other kernels call."""

    code = _SubroutineCode


# No fastmath: it would delete the NaN checks and the compensation terms. Kernels allocate nothing, so they
# need not count references.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "pipeline_class": _Pipeline}


@cache
def _compiled(function: Callable, arguments: tuple[types.Type, ...], inline: bool) -> Any:
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model = OPTIONS["error_model"]
    flags.nrt = OPTIONS["_nrt"]
    flags.forceinline = inline
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_extra(
        *contexts, function, arguments, None, flags, {}, pipeline_class=_SubroutinePipeline
    )


def register_subroutine(function: Callable, inline: bool) -> None:
    """Let kernels call `function`, which is compiled once for each set of argument types."""

    class Template(AbstractTemplate):
        """Answers Numba's question of what a call returns."""

        key = function

        def generic(self, arguments: tuple, keywords: dict) -> Signature:
            parameters = inspect.signature(function)
            in_order = parameters.bind(*arguments, **keywords).args
            compiled = _compiled(function, tuple(map(types.unliteral, in_order)), inline)
            return compiled.signature.replace(pysig=parameters)

    def lower(context: CPUContext, builder: ir.IRBuilder, call: Signature, values: tuple) -> ir.Value:
        compiled = _compiled(function, call.args, inline)
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, call, values)

    infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(lower)

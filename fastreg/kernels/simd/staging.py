"""The bridge between Python objects that emit LLVM instructions and Numba's types."""

import operator
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Generic, Self, TypeVar

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.cpu import CPUContext
from numba.core.datamodel import DataModelManager
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global, signature
from numba.extending import lower_builtin, models, register_model

NUMBA_SETTINGS: Any = numba.config
BOUNDS_CHECKED = bool(NUMBA_SETTINGS.BOUNDSCHECK)

Function = TypeVar("Function", bound=Callable)
I32, I64, F64 = ir.IntType(32), ir.IntType(64), ir.DoubleType()


class Emitter:
    """Where instructions go. Numba compiles under a global lock, so one emitter serves every thread."""

    context: ClassVar[CPUContext]
    builder: ClassVar[ir.IRBuilder]


class Value:
    """An LLVM value with Python operators."""

    llvm: ClassVar[ir.Type]

    def __init__(self, value: ir.Value) -> None:
        self.ir = value

    @classmethod
    def from_ir(cls, value: ir.Value) -> Self:
        return cls(value)

    @classmethod
    def numba_type(cls) -> types.Type:
        return ValueType(cls)


class ValueType(types.Type):
    """The Numba type of a `Value` subclass."""

    def __init__(self, kind: type[Value]) -> None:
        self.kind = kind
        super().__init__(kind.__name__)


@register_model(ValueType)
class _ValueModel(models.PrimitiveModel):
    """Tells Numba which LLVM type holds a `Value`."""

    def __init__(self, manager: DataModelManager, numba_type: ValueType) -> None:
        super().__init__(manager, numba_type, numba_type.kind.llvm)


def _integer_operator(instruction: str) -> Callable[["Int", "Int | int"], "Int"]:
    def method(self: "Int", other: "Int | int") -> "Int":
        if not isinstance(other, Int | int):
            return NotImplemented  # so that a vector's own operator takes over
        return Int(getattr(Emitter.builder, instruction)(self.ir, Int.of(other)))

    return method


class Int(Value):
    """An index or a count inside a staged function."""

    llvm = I64

    @classmethod
    def numba_type(cls) -> types.Type:
        return types.int64

    @staticmethod
    def of(value: "Int | int") -> ir.Value:
        return value.ir if isinstance(value, Int) else I64(value)

    __add__ = _integer_operator("add")
    __mul__ = _integer_operator("mul")
    __and__ = _integer_operator("and_")
    __rshift__ = _integer_operator("ashr")

    def at_most(self, limit: int) -> "Int":
        return Int(call_llvm("llvm.smin.i64", I64, self.ir, I64(limit)))


def known(value: Int | int) -> int:
    """The value of a staged function's argument that is a constant in the calling kernel."""
    return Int.of(value).constant


def call_llvm(name: str, returns: ir.Type, *arguments: ir.Value) -> ir.Value:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return Emitter.builder.call(cgutils.get_or_insert_function(Emitter.builder.module, kind, name), arguments)


Held = TypeVar("Held", bound=Value)


class Variable(Generic[Held]):
    """A value that a staged loop carries from one round to the next. LLVM keeps it in a register."""

    def __init__(self, first: Held) -> None:
        self._kind = type(first)
        self._slot = cgutils.alloca_once_value(Emitter.builder, first.ir)

    def get(self) -> Held:
        return self._kind.from_ir(Emitter.builder.load(self._slot))

    def set(self, value: Held) -> None:
        Emitter.builder.store(value.ir, self._slot)


@contextmanager
def repeat(count: Int | int) -> Iterator[Int]:
    """Emit a real loop, where Python's `for` would be unrolled."""
    with cgutils.for_range(Emitter.builder, Int.of(count)) as loop:
        yield Int(loop.index)


@contextmanager
def when(value: Int | int, relation: str, constant: int) -> Iterator[None]:
    """Emit a real branch, where Python's `if` would be settled at compile time."""
    with Emitter.builder.if_then(Emitter.builder.icmp_signed(relation, Int.of(value), I64(constant))):
        yield


def _wrap(numba_type: types.Type, value: ir.Value) -> object:
    if hasattr(numba_type, "kind"):
        return numba_type.kind.from_ir(value)
    if isinstance(numba_type, types.Integer | types.Boolean):
        return Int(Emitter.context.cast(Emitter.builder, value, numba_type, types.int64))
    if isinstance(numba_type, types.Float):
        return Emitter.context.cast(Emitter.builder, value, numba_type, types.float64)
    return Emitter.context.make_helper(Emitter.builder, numba_type, value)


def expose(function: Callable, emit: Callable, result_type: Callable, *patterns: tuple) -> None:
    """Let kernels call `function`: `result_type` types the call (None declines it) and `emit` compiles it."""

    class Template(AbstractTemplate):
        """Answers Numba's question of what a call returns."""

        key = function

        def generic(self, arguments: tuple, keywords: dict) -> Signature | None:
            plain = [types.unliteral(argument) for argument in arguments]
            result = result_type(*plain)
            return None if result is None else signature(result, *plain)

    def lower(context: CPUContext, builder: ir.IRBuilder, call: Signature, values: tuple) -> ir.Value:
        Emitter.context = context
        Emitter.builder = builder
        result = emit(*map(_wrap, call.args, values))
        return context.get_dummy_value() if result is None else getattr(result, "ir", result)

    infer_global(function, types.Function(Template))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *pattern)(lower)


_PLAIN = {None: types.none, bool: types.boolean, int: types.int64, float: types.float64}


def numba_type_of(annotation: Any) -> types.Type:
    if typing.get_origin(annotation):
        return typing.get_origin(annotation).of(*typing.get_args(annotation)).numba_type()
    return _PLAIN.get(annotation) or annotation.numba_type()


def staged(function: Function) -> Function:
    """Let kernels call a function that emits instructions. Its return annotation types the call."""
    result = numba_type_of(function.__annotations__["return"])
    expose(function, function, lambda *_: result)
    return function


def expose_operators(kind: type[Value], names: str, result: type[Value] | None = None) -> None:
    """Give kernels the named operators of `kind`, with a plain number or a `Vec` as the other operand."""
    own = kind.numba_type()
    returned = (result or kind).numba_type()

    def result_type(first: types.Type, second: types.Type | None = None) -> types.Type | None:
        return returned if first == own or (second == own and isinstance(first, types.Number)) else None

    for name in names.split():
        function = getattr(operator, name)
        unary = name in ("neg", "invert")
        others = (ValueType, types.Number, types.Boolean)
        patterns = [(own,)] if unary else [*((own, other) for other in others), (types.Number, own)]
        for key in {function, getattr(operator, "i" + name.rstrip("_"), function)}:
            expose(key, function, result_type, *patterns)

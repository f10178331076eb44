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
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

NUMBA_SETTINGS: Any = numba.config
BOUNDS_CHECKED = bool(NUMBA_SETTINGS.BOUNDSCHECK)

Function = TypeVar("Function", bound=Callable[..., Any])
I32, I64, F64 = ir.IntType(32), ir.IntType(64), ir.DoubleType()


class Emitter:
    """Where instructions go. Numba compiles under a global lock, so one at a time is enough."""

    context: ClassVar[Any]
    builder: ClassVar[Any]


class Value:
    """An LLVM value with Python operators."""

    llvm: ClassVar[Any]

    def __init__(self, value: Any) -> None:
        self.ir = value

    @classmethod
    def from_ir(cls, value: Any) -> Self:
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
    def __init__(self, manager: Any, numba_type: ValueType) -> None:
        super().__init__(manager, numba_type, numba_type.kind.llvm)


class Int(Value):
    """An index or a count inside a staged function."""

    llvm = I64

    @classmethod
    def numba_type(cls) -> types.Type:
        return types.int64

    @staticmethod
    def of(value: "Int | int") -> Any:
        return value.ir if isinstance(value, Int) else I64(value)

    def __add__(self, other: "Int | int") -> "Int":
        return Int(Emitter.builder.add(self.ir, Int.of(other)))

    def __mul__(self, other: "Int | int") -> "Int":
        return Int(Emitter.builder.mul(self.ir, Int.of(other)))

    def at_most(self, limit: int) -> "Int":
        return Int(call_llvm("llvm.smin.i64", I64, self.ir, I64(limit)))

    def __and__(self, other: int) -> "Int":
        return Int(Emitter.builder.and_(self.ir, Int.of(other)))

    def __rshift__(self, other: int) -> "Int":
        return Int(Emitter.builder.ashr(self.ir, Int.of(other)))


def call_llvm(name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return Emitter.builder.call(cgutils.get_or_insert_function(Emitter.builder.module, kind, name), arguments)


Held = TypeVar("Held", bound=Value)


class Variable(Generic[Held]):
    """A value that a staged loop carries from one round to the next. LLVM keeps it in a register."""

    def __init__(self, first: Held) -> None:
        self._kind, self._slot = type(first), cgutils.alloca_once_value(Emitter.builder, first.ir)

    def get(self) -> Held:
        return self._kind.from_ir(Emitter.builder.load(self._slot))

    def set(self, value: Held) -> None:
        Emitter.builder.store(value.ir, self._slot)


@contextmanager
def repeat(count: Any) -> Iterator[Int]:
    """A loop that runs at run time."""
    with cgutils.for_range(Emitter.builder, Int.of(count)) as loop:
        yield Int(loop.index)


@contextmanager
def when(value: Any, relation: str, constant: int) -> Iterator[None]:
    """A branch that is taken at run time."""
    with Emitter.builder.if_then(Emitter.builder.icmp_signed(relation, value.ir, I64(constant))):
        yield


def _wrap(numba_type: types.Type, value: Any) -> Any:
    if hasattr(numba_type, "kind"):
        return numba_type.kind.from_ir(value)
    if isinstance(numba_type, types.Integer | types.Boolean):
        return Int(Emitter.context.cast(Emitter.builder, value, numba_type, types.int64))
    if isinstance(numba_type, types.Float):
        return Emitter.context.cast(Emitter.builder, value, numba_type, types.float64)
    return Emitter.context.make_helper(Emitter.builder, numba_type, value)


def expose(
    function: Any, emit: Callable[..., Any], result_type: Callable[..., Any], *patterns: tuple
) -> None:
    """Let kernels call `function`: `result_type` types the call (None declines it) and `emit` compiles it."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: tuple, keywords: dict) -> Any:
            plain = [types.unliteral(argument) for argument in arguments]
            result = result_type(*plain)
            return None if result is None else signature(result, *plain)

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        Emitter.context, Emitter.builder = context, builder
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
    own, returned = kind.numba_type(), (result or kind).numba_type()

    def result_type(first: types.Type, second: types.Type | None = None) -> types.Type | None:
        return returned if first == own or (second == own and isinstance(first, types.Number)) else None

    for name in names.split():
        function = getattr(operator, name)
        unary = name in ("neg", "invert")
        others = (ValueType, types.Number, types.Boolean)
        patterns = [(own,)] if unary else [*((own, other) for other in others), (types.Number, own)]
        for key in {function, getattr(operator, "i" + name.rstrip("_"), function)}:
            expose(key, function, result_type, *patterns)

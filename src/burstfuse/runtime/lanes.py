"""Sixteen float32 values at a time, for kernels that the compiler would not vectorise well by itself.

`Lanes` take arithmetic, comparisons, `min`, `max` and `abs` as numbers do, and mix with numbers. LLVM maps them to
whatever vector instructions the processor has. These names work only within kernels.

Arrays are C-contiguous, and the last index says where a run of values starts. Under ``NUMBA_BOUNDSCHECK=1``, a run
that leaves its array raises IndexError.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.extending import lower_builtin, models, register_model, type_callable

from burstfuse.runtime.arrays import Array
from burstfuse.runtime.jit import helper

LANES = 16
DONE = 1e30
type Lanes = Any


class _Vector(types.Type):  # type: ignore[misc]
    """The type of `Lanes`, and of the masks that comparing them gives."""


FLOATS, _MASK = _Vector("Lanes"), _Vector("Mask")
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_IR = {FLOATS: ir.VectorType(_FLOAT, LANES), _MASK: ir.VectorType(ir.IntType(1), LANES)}
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _IR[kind]))


def _shuffled(builder: Any, first: Any, second: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, LANES)(list(picks)))


def _define(function: Any, count: int, emit: Callable[..., Any], result: Any = FLOATS) -> Any:
    """Give `function` a meaning for `count` operands among which are lanes. Numbers are spread over all lanes."""

    def type_call(*kinds: Any) -> Any:
        fits = all(isinstance(kind, _Vector | types.Number) for kind in kinds)
        return result if fits and any(isinstance(kind, _Vector) for kind in kinds) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = list(values)
        for index, kind in enumerate(signature.args):
            if not isinstance(kind, _Vector):
                number = context.cast(builder, values[index], kind, types.float32)
                first = builder.insert_element(_IR[FLOATS](ir.Undefined), number, _INT(0))
                operands[index] = _shuffled(builder, first, first, [0] * LANES)
        return emit(builder, *operands)

    typers = (lambda a: type_call(a), lambda a, b: type_call(a, b), lambda a, b, c: type_call(a, b, c))
    type_callable(function)(lambda _: typers[count - 1])
    for kinds in product((_Vector, types.Number), repeat=count):
        if _Vector in kinds:
            lower_builtin(function, *kinds)(lower)
    return function


def _llvm(name: str, result: Any = _IR[FLOATS]) -> Callable[..., Any]:
    def call(builder: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
        return builder.call(function, operands, fastmath=("fast",))

    return call


def _only_in_kernels(name: str) -> Any:
    def function(*_: Any) -> Any:
        raise TypeError(f"{name} works only within a kernel")

    return function


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv", "and": "and_"}.items():
    for _function in (getattr(operator, f"__{_name}__"), getattr(operator, f"i{_name}")):
        _define(_function, 2, getattr(ir.IRBuilder, _instruction), _MASK if _name == "and" else FLOATS)
for _name, _sign in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _define(getattr(operator, _name), 2, lambda builder, a, b, sign=_sign: builder.fcmp_ordered(sign, a, b), _MASK)
_define(min, 2, _llvm("minnum"))
_define(max, 2, _llvm("maxnum"))
_define(abs, 1, _llvm("fabs"))

sqrt = _define(_only_in_kernels("sqrt"), 1, _llvm("sqrt"))
floor = _define(_only_in_kernels("floor"), 1, _llvm("floor"))
where = _define(_only_in_kernels("where"), 3, ir.IRBuilder.select)
# Each lane's neighbour, mirrored at the ends of the run.
from_before, from_after = (
    _define(_only_in_kernels(name), 1, lambda builder, lanes, picks=picks: _shuffled(builder, lanes, lanes, picks))
    for name, picks in (("from_before", (1, *range(LANES - 1))), ("from_after", (*range(1, LANES), LANES - 2)))
)
lowest = _define(_only_in_kernels("lowest"), 1, _llvm("vector.reduce.fmin", _FLOAT), types.float32)
highest = _define(_only_in_kernels("highest"), 1, _llvm("vector.reduce.fmax", _FLOAT), types.float32)
total = _define(
    _only_in_kernels("total"),
    1,
    lambda builder, lanes: _llvm("vector.reduce.fadd", _FLOAT)(builder, _FLOAT(0), lanes),
    types.float32,
)
some = _define(
    _only_in_kernels("some"),
    1,
    lambda builder, mask: cgutils.is_true(builder, builder.bitcast(mask, ir.IntType(LANES))),
    types.boolean,
)


def run_pointer(context: Any, builder: Any, signature: Any, values: Any, count: int, *, below: bool = False) -> Any:
    """Return a pointer to `count` values of the call's array at its index, or one row below that."""
    kind, index_kinds = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    offset = context.get_constant(types.intp, 0)
    sides, indices = (cgutils.unpack_tuple(builder, it) for it in (array.shape, values[1]))
    for side, index, index_kind in zip(sides, indices, index_kinds, strict=True):
        offset = builder.add(builder.mul(offset, side), context.cast(builder, index, index_kind, types.intp))
    if below:
        offset = builder.add(offset, sides[-1])
    if context.enable_boundscheck:
        for end in (offset, builder.add(offset, offset.type(count - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    run = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(builder.gep(array.data, [offset]), run.as_pointer())


def _loader(name: str, count: int, picks: Sequence[int]) -> Any:
    """Return a function that picks lanes from a run of `count` values, followed by the run one row below."""
    function = _only_in_kernels(name)
    type_callable(function)(lambda _: lambda array, index: FLOATS if array.layout == "C" else None)

    @lower_builtin(function, types.Array, types.BaseTuple)  # type: ignore[untyped-decorator]
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        upper, lower = (
            builder.load(run_pointer(context, builder, signature, values, count, below=below), align=1)
            for below in (False, picks[-1] >= count)
        )
        picked = _shuffled(builder, upper, lower, picks)
        return picked if picked.type == _IR[FLOATS] else builder.uitofp(picked, _IR[FLOATS])

    return function


# Each takes an array of float32 or unsigned integers, and an index.
load = _loader("load", LANES, range(LANES))
evens = _loader("evens", 2 * LANES, range(0, 2 * LANES, 2))
odds = _loader("odds", 2 * LANES, range(1, 2 * LANES, 2))
doubled = _loader("doubled", LANES // 2, [lane // 2 for lane in range(LANES)])  # Eight cells, over their pixels.
two_rows = _loader("two_rows", LANES // 2, range(LANES))  # Eight values of each.

store = _only_in_kernels("store")
type_callable(store)(
    lambda _: lambda array, index, lanes: types.none if (array.layout, array.dtype) == ("C", types.float32) else None
)


@lower_builtin(store, types.Array, types.BaseTuple, _Vector)  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], run_pointer(context, builder, signature, values, LANES), align=1)
    return context.get_dummy_value()


_COUNTING = np.arange(LANES, dtype=np.float32)


@helper
def counting(start: float) -> Lanes:
    """Return start, start + 1, and so on."""
    return load(_COUNTING, (0,)) + start


@helper
def runs(start: int, stop: int) -> Array:
    """Return where the runs start that cover at least `LANES` places. The last overlaps the one before it."""
    starts = np.empty((stop - start + LANES - 1) // LANES, np.int64)
    for index in range(len(starts)):
        starts[index] = min(start + index * LANES, stop - LANES)
    return starts


@helper
def next_alike(offsets: Lanes) -> tuple[int, Lanes, Lanes]:
    """Return the lowest offset, the lanes that have it, and the offsets with those lanes set to `DONE`.

    Under smooth motion nearly all lanes have one offset, so a load for each offset is quicker than a gather.
    """
    offset = lowest(offsets)
    return int(offset), offsets == offset, where(offsets == offset, DONE, offsets)


@helper
def by_colour(colour: Lanes, red: Lanes, green: Lanes, blue: Lanes) -> Lanes:
    return where(colour == 0, red, where(colour == 1, green, blue))

"""Four bytes in each of sixteen lanes, and their dot products, for the 8-bit networks on x86.

A quad is a uint32 that holds four channels of one cell. As with `burstfuse.runtime.lanes`, these names work only
within kernels.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.extending import intrinsic
from numba.core.registry import cpu_target

from burstfuse.runtime.lanes import FLOATS, LANES, run_pointer

QUAD = 4
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
_IS_WIDE, _HAS_VNNI = "+avx512vnni" in _FEATURES, "+avx512vnni" in _FEATURES or "+avxvnni" in _FEATURES
# On AVX-512 without VNNI, and on ARM, ONNX Runtime has better instructions than these.
IS_SUPPORTED = _IS_WIDE or ("+avx2" in _FEATURES and "+avx512bw" not in _FEATURES)
# The cells of one call of `dot_products`, whose sums then fill half of the registers.
SPAN = 4 * LANES if _IS_WIDE else LANES

_INT = ir.IntType(32)
_INTS, _FLOATS = ir.VectorType(_INT, LANES), ir.VectorType(ir.FloatType(), LANES)
_REGISTER = ir.VectorType(_INT, LANES if _IS_WIDE else LANES // 2)
_SHORTS, _BYTES = ir.VectorType(ir.IntType(16), 2 * _REGISTER.count), ir.VectorType(ir.IntType(8), 4 * _REGISTER.count)
_PACK = "x86.avx512.packss{}.512" if _IS_WIDE else "x86.avx2.packss{}"


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), operands)


def _multiply_add(builder: Any, sums: Any, quads: Any, weights: Any) -> Any:
    """Add to each sum the four products of its unsigned and signed bytes."""
    if _HAS_VNNI:
        return _call(builder, f"x86.avx512.vpdpbusd.{32 * _REGISTER.count}", _REGISTER, sums, quads, weights)
    pairs = _call(builder, "x86.avx2.pmadd.ub.sw", _SHORTS, *(builder.bitcast(it, _BYTES) for it in (quads, weights)))
    return builder.add(sums, _call(builder, "x86.avx2.pmadd.wd", _REGISTER, pairs, _SHORTS(1)))


@intrinsic  # type: ignore[untyped-decorator]
def dot_products(_: Any, quads: Any, at: Any, taps: Any, weights: Any, biases: Any, q: Any, out: Any) -> Any:
    """out[c, i] = biases[q, c] + the sum over t of quads[at + taps[t] + i] . weights[q, t, c], for `SPAN` cells i."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, offsets, factors, starts, target = (
            context.make_array(signature.args[index])(context, builder, values[index]) for index in (0, 2, 3, 4, 6)
        )

        def place(array: Any, index: Any, step: int) -> Any:
            return builder.gep(builder.gep(array.data, [index]), [_INT(step)])

        def spread(pointer: Any) -> Any:
            first = builder.insert_element(_REGISTER(ir.Undefined), builder.load(pointer), _INT(0))
            return builder.shuffle_vector(first, first, _REGISTER(0))

        columns, quad, four = range(0, SPAN, _REGISTER.count), values[5], values[5].type(QUAD)
        sums = {
            (channel, column): cgutils.alloca_once_value(
                builder, spread(place(starts, builder.mul(quad, four), channel))
            )
            for channel, column in product(range(QUAD), columns)
        }
        with cgutils.for_range(builder, offsets.nitems) as tap:
            first = builder.add(values[1], builder.load(place(offsets, tap.index, 0)))
            cells = [builder.bitcast(place(source, first, column), _REGISTER.as_pointer()) for column in columns]
            cells = [builder.load(pointer, align=1) for pointer in cells]
            row = builder.mul(builder.add(builder.mul(quad, offsets.nitems), tap.index), four)
            for channel in range(QUAD):
                weight = spread(place(factors, row, channel))
                for column, own in zip(columns, cells, strict=True):
                    total = sums[channel, column]
                    builder.store(_multiply_add(builder, builder.load(total), own, weight), total)
        floats = ir.VectorType(ir.FloatType(), _REGISTER.count)
        for (channel, column), total in sums.items():
            pointer = builder.bitcast(place(target, _INT(0), channel * SPAN + column), floats.as_pointer())
            builder.store(builder.sitofp(builder.load(total), floats), pointer, align=1)

    return types.none(quads, types.intp, taps, weights, biases, types.intp, out), lower


@intrinsic  # type: ignore[untyped-decorator]
def load_quads(_: Any, array: Any, index: Any) -> Any:
    """Return a run's four channels as lanes of counts, from -128 to 127. They are stored with 128 added."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        quads = builder.load(run_pointer(context, builder, signature, values, LANES), align=1)
        signed = builder.xor(quads, _INTS(0x80808080))
        parts = (builder.ashr(builder.shl(signed, _INTS(24 - 8 * channel)), _INTS(24)) for channel in range(QUAD))
        return context.make_tuple(builder, signature.return_type, [builder.sitofp(it, _FLOATS) for it in parts])

    return types.UniTuple(FLOATS, QUAD)(array, index), lower


@intrinsic  # type: ignore[untyped-decorator]
def store_quads(_: Any, array: Any, index: Any, channels: Any) -> Any:
    """Undo `load_quads`. The four lanes of counts are rounded, and cut to their range."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = [_call(builder, f"rint.v{LANES}f32", _FLOATS, it) for it in cgutils.unpack_tuple(builder, values[2])]
        run = builder.bitcast(run_pointer(context, builder, signature, values, LANES), _BYTES.as_pointer())
        for part, first in enumerate(range(0, LANES, _REGISTER.count)):
            own = _REGISTER(list(range(first, first + _REGISTER.count)))
            counts = [builder.fptosi(builder.shuffle_vector(it, it, own), _REGISTER) for it in lanes]
            pairs = (_call(builder, _PACK.format("dw"), _SHORTS, *pair) for pair in (counts[:2], counts[2:]))
            packed = _call(builder, _PACK.format("wb"), _BYTES, *pairs)
            # Packing leaves each 16 bytes by channel, and not by cell.
            order = [at // 16 * 16 + at % 4 * 4 + at % 16 // 4 for at in range(_BYTES.count)]
            quads = builder.shuffle_vector(packed, packed, ir.VectorType(_INT, _BYTES.count)(order))
            builder.store(builder.xor(quads, _BYTES(0x80)), builder.gep(run, [_INT(part)]), align=1)

    return types.none(array, index, channels), lower

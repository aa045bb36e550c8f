"""Instructions that numba's compiler does not find alone, written as portable LLVM. Only `kernels` imports this.

Arrays must be C-ordered. numba's cache watches only `kernels.py`: after a change here, delete `__pycache__`.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir  # type: ignore[import-untyped, unused-ignore]
from numba import extending, types
from numba.core import cgutils

# Callers leave out an intrinsic's first argument, which numba's own annotations do not allow for.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


def _has_wide_registers() -> bool:
    try:
        return bool(binding.get_host_cpu_features().get("avx512f"))
    except RuntimeError:  # LLVM cannot list every processor's features.
        return False


# A tile is LANES members by VISITORS visitors. Eight running sums fit in the registers of any processor, and are
# enough to hide the latency of a multiply-add.
LANES = 16 if _has_wide_registers() else 8
VISITORS = 8
# Vector widths for `mix`, up to two vectors in eight registers.
_WIDTHS = [2**power for power in range((4 * LANES).bit_length())]

_INDEX, _LANE = ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def _data(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, with each array replaced by the pointer to its first element."""
    return [
        context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _vector_at(builder: Any, pointer: Any, offset: Any, vector: Any = _VECTOR) -> Any:
    """A pointer to a vector of floats, or of the int32s that hold their bits."""
    return builder.bitcast(builder.gep(pointer, [offset]), vector.as_pointer())


def _repeated(builder: Any, pointer: Any, offset: Any, vector: Any = _VECTOR) -> Any:
    value = builder.bitcast(builder.load(builder.gep(pointer, [offset])), vector.element)
    first = builder.insert_element(vector(None), value, _LANE(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_LANE, vector.count)(None))


def _add_product(builder: Any, total: Any, left: Any, right: Any) -> None:
    kind = ir.FunctionType(left.type, [left.type] * 3)
    multiply_add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{left.type.count}f32")
    builder.store(builder.call(multiply_add, [left, right, builder.load(total)]), total)


@intrinsic
def tile(typing: Any, panel: Any, start: Any, d: Any, rows: Any, visitors: Any, squares: Any) -> Any:
    """squares[v, lane] = sum_j (panel[start + j * LANES + lane] - rows[visitors[v], j])^2.

    Differences, unlike products, lose nothing on near-duplicates. Each sum runs in the order of j, so a pair gets
    the same bits whichever of the two is the visitor.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        panel, start, d, rows, visitors, squares = _data(context, builder, signature, arguments)
        ids = [builder.load(builder.gep(visitors, [_INDEX(v)])) for v in range(VISITORS)]
        starts = [builder.gep(rows, [builder.mul(row, d)]) for row in ids]
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in ids]
        with cgutils.for_range(builder, d) as loop:
            offset = builder.add(start, builder.mul(loop.index, _INDEX(LANES)))
            members = builder.load(_vector_at(builder, panel, offset), align=4)
            for row, total in zip(starts, sums, strict=True):
                gap = builder.fsub(members, _repeated(builder, row, loop.index))
                _add_product(builder, total, gap, gap)
        for v, total in enumerate(sums):
            builder.store(builder.load(total), _vector_at(builder, squares, _INDEX(v * LANES)), align=4)

    return types.void(panel, types.int64, types.int64, rows, visitors, squares), generate


@intrinsic
def within(typing: Any, squares: Any, v: Any, limits: Any, visitor: Any, member: Any) -> Any:
    """A mask: bit `lane` is squares[v, lane] <= limits[visitor], and bit `LANES + lane` is <= limits[member + lane]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        squares, v, limits, visitor, member = _data(context, builder, signature, arguments)
        found = builder.load(_vector_at(builder, squares, builder.mul(v, _INDEX(LANES))), align=4)
        sides = _repeated(builder, limits, visitor), builder.load(_vector_at(builder, limits, member), align=4)
        low, high = (
            builder.zext(builder.bitcast(builder.fcmp_ordered("<=", found, limit), ir.IntType(LANES)), _INDEX)
            for limit in sides
        )
        return builder.or_(low, builder.shl(high, _INDEX(LANES)))

    return types.int64(squares, types.int64, limits, types.int64, types.int64), generate


@intrinsic
def mix(typing: Any, indices: Any, weights: Any, begin: Any, end: Any, rows: Any, c: Any, out: Any, row: Any) -> Any:
    """out[row] = sum of weights[p] * rows[indices[p]] for p in range(begin, end), where both have c columns.

    The sums stay in registers, as two vectors of the least width that covers c. The vectors overlap where c is no
    multiple of it, which needs neither masks nor padding.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        indices, weights, begin, end, rows, c, out, row = _data(context, builder, signature, arguments)

        def with_width(width: int) -> None:
            vector, last = ir.VectorType(ir.FloatType(), width), builder.sub(c, _INDEX(width))
            with cgutils.for_range_slice(builder, _INDEX(0), c, _INDEX(2 * width)) as (left, _):
                wanted = left, builder.add(left, _INDEX(width))
                columns = [builder.select(builder.icmp_signed("<", at, last), at, last) for at in wanted]
                sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in columns]
                with cgutils.for_range_slice(builder, begin, end, _INDEX(1)) as (p, _):
                    index = builder.sext(builder.load(builder.gep(indices, [p])), _INDEX)
                    source, weight = builder.gep(rows, [builder.mul(index, c)]), _repeated(builder, weights, p, vector)
                    for at, total in zip(columns, sums, strict=True):
                        values = builder.load(_vector_at(builder, source, at, vector), align=4)
                        _add_product(builder, total, weight, values)
                target = builder.gep(out, [builder.mul(row, c)])
                for at, total in zip(columns, sums, strict=True):
                    builder.store(builder.load(total), _vector_at(builder, target, at, vector), align=4)

        done = builder.append_basic_block()
        for width in _WIDTHS[:-1]:
            with builder.if_then(builder.icmp_signed("<=", c, _INDEX(2 * width))):
                with_width(width)
                builder.branch(done)
        with_width(_WIDTHS[-1])
        builder.branch(done)
        builder.position_at_end(done)

    return types.void(indices, weights, types.int64, types.int64, rows, types.int64, out, types.int64), generate


@intrinsic
def lowest_bit(typing: Any, mask: Any) -> Any:
    """The position of the lowest set bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@intrinsic
def lock(typing: Any, locks: Any, row: Any) -> Any:
    """Spin until locks[row] is ours. It is held for nanoseconds, so sleeping would cost more."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        locks, row = _data(context, builder, signature, arguments)
        spin, held = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(spin)
        builder.position_at_end(spin)
        before = builder.atomic_rmw("xchg", builder.gep(locks, [row]), locks.type.pointee(1), "acquire")
        builder.cbranch(cgutils.is_null(builder, before), held, spin)
        builder.position_at_end(held)

    return types.void(locks, types.int64), generate


@intrinsic
def unlock(typing: Any, locks: Any, row: Any) -> Any:
    """Release locks[row]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        locks, row = _data(context, builder, signature, arguments)
        word = locks.type.pointee
        builder.store_atomic(word(0), builder.gep(locks, [row]), "release", word.width // 8)

    return types.void(locks, types.int64), generate

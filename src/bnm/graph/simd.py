"""Instructions that numba's compiler does not find alone, written as portable LLVM. Only `kernels` imports this.

Arrays must be C-ordered. numba's cache watches only `kernels.py`: after a change here, delete `__pycache__`.
"""

from collections.abc import Callable
from functools import partial, reduce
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
# int64 keys in a vector.
KEYS = LANES // 2
# Columns between a tile's tests for giving up. A test costs about as much as two columns.
_STRETCH = 16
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


def _pick(builder: Any, comparison: str, left: Any, right: Any) -> Any:
    """The lower of the two for "<", and the higher for ">"."""
    compare = builder.fcmp_ordered if left.type == _VECTOR else builder.icmp_signed
    return builder.select(compare(comparison, left, right), left, right)


def _none(builder: Any, flags: Any) -> Any:
    return cgutils.is_null(builder, builder.bitcast(flags, ir.IntType(flags.type.count)))


def _add_product(builder: Any, total: Any, left: Any, right: Any) -> None:
    kind = ir.FunctionType(left.type, [left.type] * 3)
    multiply_add = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{left.type.count}f32")
    builder.store(builder.call(multiply_add, [left, right, builder.load(total)]), total)


@intrinsic
def tile(
    typing: Any, panel: Any, start: Any, d: Any, rows: Any, visitors: Any, limits: Any, member: Any, squares: Any
) -> Any:
    """squares[v, lane] = sum_j (panel[start + j * LANES + lane] - rows[visitors[v], j])^2, or False if none matters.

    It gives up once every sum is past both limits[visitors[v]] and limits[member + lane], which comes early where the
    first columns vary most, as after PCA. Differences, unlike products, lose nothing on near-duplicates. Each sum runs
    in the order of j, so a pair gets the same bits whichever of the two is the visitor.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        panel, start, d, rows, visitors, limits, member, squares = _data(context, builder, signature, arguments)
        ids = [builder.load(builder.gep(visitors, [_INDEX(v)])) for v in range(VISITORS)]
        starts = [builder.gep(rows, [builder.mul(row, d)]) for row in ids]
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in ids]
        theirs = builder.load(_vector_at(builder, limits, member), align=4)
        bounds = [_pick(builder, ">", theirs, _repeated(builder, limits, row)) for row in ids]
        finished, done = cgutils.alloca_once_value(builder, cgutils.false_bit), builder.append_basic_block()
        with cgutils.for_range_slice(builder, _INDEX(0), d, _INDEX(_STRETCH)) as (left, _):
            right = _pick(builder, "<", builder.add(left, _INDEX(_STRETCH)), d)
            with cgutils.for_range_slice(builder, left, right, _INDEX(1)) as (j, _):
                offset = builder.add(start, builder.mul(j, _INDEX(LANES)))
                members = builder.load(_vector_at(builder, panel, offset), align=4)
                for row, total in zip(starts, sums, strict=True):
                    gap = builder.fsub(members, _repeated(builder, row, j))
                    _add_product(builder, total, gap, gap)
            near = map(partial(builder.fcmp_ordered, "<="), map(builder.load, sums), bounds)
            with builder.if_then(_none(builder, reduce(builder.or_, near))):
                builder.branch(done)
        for v, total in enumerate(sums):
            builder.store(builder.load(total), _vector_at(builder, squares, _INDEX(v * LANES)), align=4)
        builder.store(cgutils.true_bit, finished)
        builder.branch(done)
        builder.position_at_end(done)
        return builder.load(finished)

    return types.boolean(panel, types.int64, types.int64, rows, visitors, limits, types.int64, squares), generate


@intrinsic
def insert(typing: Any, keys: Any, width: Any, row: Any, key: Any) -> Any:
    """Put `key` >= 0 in the ascending int64 keys[row], unless it is there. The `width` is a multiple of KEYS.

    new[i] = min(old[i], max(old[i - 1], key)) has no branch to mispredict.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        keys, width, row, key = _data(context, builder, signature, arguments)
        vector, picks = ir.VectorType(_INDEX, KEYS), ir.VectorType(_LANE, KEYS)
        places = builder.gep(keys, [builder.mul(row, width)])
        key = builder.shuffle_vector(builder.insert_element(vector(None), key, _LANE(0)), vector(None), picks(None))
        new = cgutils.alloca_once_value(builder, cgutils.true_bit)
        with cgutils.for_range_slice(builder, _INDEX(0), width, _INDEX(KEYS)) as (at, _):
            equal = builder.icmp_signed("==", builder.load(_vector_at(builder, places, at, vector), align=8), key)
            builder.store(builder.and_(builder.load(new), _none(builder, equal)), new)
        with builder.if_then(builder.load(new)):
            before = cgutils.alloca_once_value(builder, vector(None))
            with cgutils.for_range_slice(builder, _INDEX(0), width, _INDEX(KEYS)) as (at, _):
                place = _vector_at(builder, places, at, vector)
                old = builder.load(place, align=8)
                shifted = builder.shuffle_vector(builder.load(before), old, picks(list(range(KEYS - 1, 2 * KEYS - 1))))
                raised = _pick(builder, ">", shifted, key)
                builder.store(_pick(builder, "<", old, raised), place, align=8)
                builder.store(old, before)

    return types.void(keys, types.int64, types.int64, types.int64), generate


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
                columns = [_pick(builder, "<", at, last) for at in wanted]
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

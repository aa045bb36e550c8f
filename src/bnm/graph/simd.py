"""Instructions that numba's compiler does not find alone, written in LLVM. Only `kernels` imports this.

Most pairs are ruled out in small integers. A row x, taken from a cell's centre, is `step * code` plus an error e. For
any t > 0, as 2 u.v <= t |u|^2 + |v|^2 / t,

    |x - y|^2 = |x|^2 + |y|^2 - 2 step(x) step(y) code(x).code(y)  +/-  (slack(x) + slack(y))
    slack(x)  = t |x|^2 + (1 + 1 / t) |e|^2

The lower end is the pair's floor. Pairs that it cannot rule out are measured in full, so codes never change a result.

Arrays must be C-ordered, and rows a multiple of LINE wide. numba's cache watches only `kernels.py`: after a change
here, delete `__pycache__`.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped, unused-ignore]
from numba import config, extending, types
from numba.core import cgutils, codegen

from bnm.graph.layout import LINE, SPAN

# Callers leave out an intrinsic's first argument, which numba's own annotations do not allow for.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic

# What numba compiles for, which its settings can make less than the processor has.
_CHOSEN = getattr(config, "CPU_FEATURES", None)
_FEATURES = (codegen.get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(",")
# One instruction multiplies 64 pairs of bytes, one side unsigned. Other processors get codes of 16 bits.
_BYTES = "+avx512vnni" in _FEATURES
_X86 = "+sse2" in _FEATURES

# Values of four bytes in a vector.
LANES = 16 if "+avx512f" in _FEATURES else 8
# A tile is MEMBERS by VISITORS: as many running sums as fit in registers, so that each load serves several.
MEMBERS, VISITORS = 32 if LANES == 16 else 8, 8
# int64 keys in a vector.
KEYS = LANES // 2
# Codes in an int32, the largest code, and what visitors add to theirs to make them unsigned.
PACKED, _TOP, BIAS = (4, 127, 128) if _BYTES else (2, 32767, 0)
# What `encode` notes of a row.
NOTES = 4
STEP, BASE, SLACK, TOTAL = range(NOTES)
# The t above. Slack is least where t is |e| / |x|, which is about this on embeddings. Any t is correct.
_BALANCE = 0.008 if _BYTES else 0.0005
# More slack, as a share of |x|^2, for float32's own rounding.
_ROUNDING = 1e-4
# A product of two steps is still a normal float32.
_LEAST_STEP = 2.0**-63
# Adding this to a small float32 rounds it, and leaves the integer in the low bits.
_ROUNDER = 1.5 * 2**23

_INDEX, _LANE, _FLOAT, _CODE = ir.IntType(64), ir.IntType(32), ir.FloatType(), ir.IntType(32 // PACKED)
_VECTOR, _WORDS, _CODES = (ir.VectorType(element, LANES) for element in (_FLOAT, _LANE, _CODE))


def _data(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, with each array replaced by the pointer to its first element."""
    return [
        context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _vector_at(builder: Any, pointer: Any, offset: Any, vector: Any = _VECTOR) -> Any:
    """A pointer to a vector of floats, or of the int32s that hold their bits."""
    return builder.bitcast(builder.gep(pointer, [offset]), vector.as_pointer())


def _load(builder: Any, pointer: Any, offset: Any, vector: Any = _VECTOR) -> Any:
    return builder.load(_vector_at(builder, pointer, offset, vector), align=4)


def _splat(builder: Any, value: Any, vector: Any = _VECTOR) -> Any:
    first = builder.insert_element(vector(None), builder.bitcast(value, vector.element), _LANE(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_LANE, vector.count)(None))


def _lanes(builder: Any, vector: Any, picks: range) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_LANE, len(picks))(list(picks)))


def _pick(builder: Any, comparison: str, left: Any, right: Any) -> Any:
    """The lower of the two for "<", and the higher for ">"."""
    floats = getattr(left.type, "element", left.type) == _FLOAT
    compare = builder.fcmp_ordered if floats else builder.icmp_signed
    return builder.select(compare(comparison, left, right), left, right)


def _none(builder: Any, flags: Any) -> Any:
    return cgutils.is_null(builder, builder.bitcast(flags, ir.IntType(flags.type.count)))


def _call(builder: Any, name: str, *values: Any) -> Any:
    """An LLVM function whose result has the type of its first argument."""
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _multiply_add(builder: Any, left: Any, right: Any, total: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", left, right, total)


def _fold(builder: Any, combine: Callable[[Any, Any], Any], vector: Any) -> Any:
    """A vector's lanes combined into one number."""
    while (half := vector.type.count // 2) > 0:
        vector = combine(_lanes(builder, vector, range(half)), _lanes(builder, vector, range(half, 2 * half)))
    return builder.extract_element(vector, _LANE(0))


def _over_gaps(builder: Any, left: Any, right: Any, d: Any, count: int, update: Callable[..., list[Any]]) -> list[Any]:
    """`count` vectors, from zero, after `update(j, left[j:] - right[j:], *vectors)` for each vector of d columns."""
    places = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(count)]
    with cgutils.for_range_slice(builder, _INDEX(0), d, _INDEX(LANES)) as (j, _):
        gap = builder.fsub(_load(builder, left, j), _load(builder, right, j))
        for value, place in zip(update(j, gap, *map(builder.load, places)), places, strict=True):
            builder.store(value, place)
    return [builder.load(place) for place in places]


def _add_dots(builder: Any, total: Any, word: Any, members: Any) -> Any:
    """`total` plus, in each lane, the dot product of the codes packed there with those that `word` points to."""
    visitor = _splat(builder, builder.load(word), _WORDS)
    if _BYTES:
        return _call(builder, "llvm.x86.avx512.vpdpbusd.512", total, visitor, members)
    visitor, members = (builder.bitcast(side, ir.VectorType(_CODE, 2 * LANES)) for side in (visitor, members))
    halves = range(0, 2 * LANES, 2), range(1, 2 * LANES, 2)
    # Each form is the one that LLVM turns into that processor's instruction: x86's pmaddwd, and ARM's smlal.
    if _X86:
        products = builder.mul(*(builder.sext(side, ir.VectorType(_LANE, 2 * LANES)) for side in (visitor, members)))
        return builder.add(total, builder.add(*(_lanes(builder, products, half) for half in halves)))
    for half in halves:
        code = builder.load(builder.gep(builder.bitcast(word, _CODE.as_pointer()), [_INDEX(half.start)]))
        sides = _splat(builder, code, _CODES), _lanes(builder, members, half)
        total = builder.add(total, builder.mul(*(builder.sext(side, _WORDS) for side in sides)))
    return total


@intrinsic
def encode(typing: Any, rows: Any, row: Any, centre: Any, d: Any, bias: Any, codes: Any, at: Any) -> Any:
    """Write x = rows[row] - centre from codes[at] on, as codes plus `bias`.

    Returns x's step, its base |x|^2 - slack, its slack, and the sum of its codes without the bias.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, row, centre, d, bias, codes, at = _data(context, builder, signature, arguments)
        row = builder.gep(rows, [builder.mul(row, d)])

        def size(j: Any, x: Any, peak: Any, square: Any) -> list[Any]:
            magnitude = _call(builder, f"llvm.fabs.v{LANES}f32", x)
            return [_pick(builder, ">", peak, magnitude), _multiply_add(builder, x, x, square)]

        peak, square = _over_gaps(builder, row, centre, d, 2, size)
        peak = _fold(builder, partial(_pick, builder, ">"), peak)
        # Dot products of codes must fit in an int32.
        share = _call(builder, "llvm.sqrt.f32", builder.fmul(builder.sitofp(d, _FLOAT), _FLOAT(2.0**-30)))
        share = _pick(builder, ">", share, _FLOAT(1 / _TOP))
        step = _pick(builder, ">", builder.fmul(peak, share), _FLOAT(_LEAST_STEP))
        inverse, back = _splat(builder, builder.fdiv(_FLOAT(1), step)), _splat(builder, builder.fneg(step))
        rounder = _splat(builder, builder.fadd(_FLOAT(_ROUNDER), bias))
        target = builder.bitcast(builder.gep(codes, [at]), _CODE.as_pointer())

        def write(j: Any, x: Any, error: Any, total: Any) -> list[Any]:
            raised = _multiply_add(builder, x, inverse, rounder)
            bits = builder.trunc(builder.bitcast(raised, _WORDS), _CODES)
            builder.store(bits, _vector_at(builder, target, j, _CODES), align=4)
            code = builder.fsub(raised, rounder)
            lost = _multiply_add(builder, code, back, x)
            return [_multiply_add(builder, lost, lost, error), builder.fadd(total, code)]

        error, total = _over_gaps(builder, row, centre, d, 2, write)
        slack = builder.fmul(square, _VECTOR(_BALANCE + _ROUNDING))
        slack = _multiply_add(builder, error, _VECTOR(1 + 1 / _BALANCE), slack)
        sums = [_fold(builder, builder.fadd, vector) for vector in (builder.fsub(square, slack), slack, total)]
        return context.make_tuple(builder, signature.return_type, [step, *sums])

    index, number = types.int64, types.float32
    return types.UniTuple(number, NOTES)(rows, index, centre, index, number, codes, index), generate


@intrinsic
def tile(typing: Any, panel: Any, notes: Any, m: Any, codes: Any, guests: Any, words: Any, floors: Any, n: Any) -> Any:
    """floors[v, m + lane] for all visitors v and MEMBERS members. `floors` and `notes` have n columns.

    Word w of a visitor is codes[v * words + w], and of a member panel[m * words + w * MEMBERS + lane]. `guests[:, v]`
    and `notes[:, m + lane]` hold what `encode` returned for them.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        panel, notes, m, codes, guests, words, floors, n = _data(context, builder, signature, arguments)
        panel, parts = builder.gep(panel, [builder.mul(m, words)]), range(0, MEMBERS, LANES)

        def place(row: int, part: int) -> Any:
            return builder.add(builder.mul(n, _INDEX(row)), builder.add(m, _INDEX(part)))

        def guest(note: int, v: int) -> Any:
            return _splat(builder, builder.load(builder.gep(guests, [_INDEX(note * VISITORS + v)])))

        dots: dict[tuple[int, int], Any] = {}
        for part in parts:
            start = builder.mul(builder.fptosi(_load(builder, notes, place(TOTAL, part)), _WORDS), _WORDS(-BIAS))
            dots |= {(v, part): cgutils.alloca_once_value(builder, start) for v in range(VISITORS)}
        with cgutils.for_range(builder, words) as loop:
            column = builder.gep(panel, [builder.mul(loop.index, _INDEX(MEMBERS))])
            for (v, part), dot in dots.items():
                word = builder.gep(codes, [builder.add(builder.mul(words, _INDEX(v)), loop.index)])
                members = _load(builder, column, _INDEX(part), _WORDS)
                builder.store(_add_dots(builder, builder.load(dot), word, members), dot)
        steps = {part: builder.fmul(_load(builder, notes, place(STEP, part)), _VECTOR(-2.0)) for part in parts}
        bases = {part: _load(builder, notes, place(BASE, part)) for part in parts}
        for (v, part), dot in dots.items():
            step, base = builder.fmul(steps[part], guest(STEP, v)), builder.fadd(bases[part], guest(BASE, v))
            floor = _multiply_add(builder, builder.sitofp(builder.load(dot), _VECTOR), step, base)
            builder.store(floor, _vector_at(builder, floors, place(v, part)), align=4)

    return types.void(panel, notes, types.int64, codes, guests, types.int64, floors, types.int64), generate


@intrinsic
def within(typing: Any, floors: Any, m: Any, size: Any, limit: Any, limits: Any, member: Any) -> Any:
    """A mask of SPAN bits: bit i says that floors[m + i] is at most `limit` or limits[member + i], and m + i < size."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floors, m, size, limit, limits, member = _data(context, builder, signature, arguments)
        vector = ir.VectorType(_FLOAT, SPAN)
        higher = _pick(builder, ">", _splat(builder, limit, vector), _load(builder, limits, member, vector))
        mask = builder.bitcast(builder.fcmp_ordered("<=", _load(builder, floors, m, vector), higher), _INDEX)
        spare = _pick(builder, ">", builder.sub(builder.add(m, _INDEX(SPAN)), size), _INDEX(0))
        return builder.and_(mask, builder.lshr(_INDEX(-1), spare))

    return types.int64(floors, types.int64, types.int64, types.float32, limits, types.int64), generate


@intrinsic
def least(typing: Any, values: Any, size: Any) -> Any:
    """The place of the lowest of `size` values, which infinities follow up to a multiple of LANES."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, size = _data(context, builder, signature, arguments)
        best, places = (cgutils.alloca_once_value(builder, start) for start in (_VECTOR(math.inf), _WORDS(None)))
        with cgutils.for_range_slice(builder, _INDEX(0), size, _INDEX(LANES)) as (m, _):
            new, here = _load(builder, values, m), _splat(builder, builder.trunc(m, _LANE), _WORDS)
            lower = builder.fcmp_ordered("<", new, builder.load(best))
            for value, kept in [(new, best), (builder.add(here, _WORDS(list(range(LANES)))), places)]:
                builder.store(builder.select(lower, value, builder.load(kept)), kept)
        lower = partial(_pick, builder, "<")
        ties = builder.fcmp_ordered(
            "==", builder.load(best), _splat(builder, _fold(builder, lower, builder.load(best)))
        )
        return _fold(builder, lower, builder.select(ties, builder.load(places), _WORDS(2**31 - 1)))

    return types.int32(values, types.int64), generate


@intrinsic
def square(typing: Any, rows: Any, row: Any, members: Any, member: Any, d: Any) -> Any:
    """|rows[row] - members[member]|^2, with the same bits whichever of a pair is the member.

    Differences, unlike products, lose nothing on near-duplicates.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, row, members, member, d = _data(context, builder, signature, arguments)
        pair = builder.gep(rows, [builder.mul(row, d)]), builder.gep(members, [builder.mul(member, d)])
        [total] = _over_gaps(builder, *pair, d, 1, lambda j, gap, total: [_multiply_add(builder, gap, gap, total)])
        return _fold(builder, builder.fadd, total)

    return types.float32(rows, types.int64, members, types.int64, types.int64), generate


@intrinsic
def prefetch(typing: Any, rows: Any, row: Any, d: Any) -> Any:
    """Start to bring rows[row], of d values of four bytes, into the cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, row, d = _data(context, builder, signature, arguments)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _LANE, _LANE, _LANE])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        start = builder.gep(rows, [builder.mul(row, d)])
        with cgutils.for_range_slice(builder, _INDEX(0), d, _INDEX(LINE)) as (j, _):
            # For reading, into every level, as data.
            builder.call(fetch, [builder.bitcast(builder.gep(start, [j]), cgutils.voidptr_t), *map(_LANE, (0, 3, 1))])

    return types.void(rows, types.int64, types.int64), generate


@intrinsic
def set_bits(typing: Any, mask: Any) -> Any:
    """How many bits are set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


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

"""Symmetric matrices as Q·T·Qᵀ with T tridiagonal, and T + λI solved for many λ at once.

For that, this form serves as well as an eigenbasis, and costs a tenth as much to find.
`bands` has the diagonal of T in its first row, and the entry left of it in the second.
"""

import math

import numpy as np

from stream_bandit.compiled import inner, kernel, long_kernel
from stream_bandit.model.layout import Floats, add_scaled, dot, row_start
from stream_bandit.model.vectors import (
    LANES,
    Vector,
    aligned_zeros,
    if_less,
    load,
    load_first,
    padded,
    row_step,
    splat,
    splat_at,
    store,
    total,
)

# A sum of squares below this may have lost digits to underflow.
_NEGLIGIBLE = 1e-280
_HALVINGS = 54
_LARGEST_FACTOR = 1e150
# The rows that follow A: u, w, the next u, and A times that, in two parts that are to be added.
_U, _W, _NEXT, _IMAGE, _MIRRORED = range(5)


@inner
def _updated(work: Floats, at: int, own: tuple[Vector, ...], u: Vector, w: Vector) -> Vector:
    """A vector of A −= uwᵀ + wuᵀ. `own` begins with the row's entries of u and w."""
    entries = load(work, at) - own[0] * w - own[1] * u
    store(work, at, entries)
    return entries


@inner
def _own(work: Floats, row: int, step: int, first: int) -> tuple[Vector, Vector, Vector]:
    """A row's entries of u, w and the next u."""
    at = first + row
    return (
        splat_at(work, at + _U * step),
        splat_at(work, at + _W * step),
        splat_at(work, at + _NEXT * step),
    )


@inner
def _update_and_multiply(work: Floats, rows: int, step: int, first: int) -> None:
    """Both in one pass over the lower triangle, whose diagonal blocks are kept whole."""
    for row in range(0, rows, 4):
        p, q = _own(work, row, step, first), _own(work, row + 1, step, first)
        r, s = _own(work, row + 2, step, first), _own(work, row + 3, step, first)
        block = row & -LANES
        p_sum = q_sum = r_sum = s_sum = splat(0.0)
        for column in range(0, block + 1, LANES):
            at, below = row * step + column, first + column
            u, w = load(work, below + _U * step), load(work, below + _W * step)
            a, b = _updated(work, at, p, u, w), _updated(work, at + step, q, u, w)
            c, d = _updated(work, at + 2 * step, r, u, w), _updated(work, at + 3 * step, s, u, w)
            added = load(work, below + _IMAGE * step) + p[2] * a + q[2] * b + r[2] * c + s[2] * d
            store(work, below + _IMAGE * step, added)
            if column < block:
                coming = load(work, below + _NEXT * step)
                p_sum, q_sum = p_sum + a * coming, q_sum + b * coming
                r_sum, s_sum = r_sum + c * coming, s_sum + d * coming
        at = first + _MIRRORED * step + row
        work[np.uint64(at)], work[np.uint64(at + 1)] = total(p_sum), total(q_sum)
        work[np.uint64(at + 2)], work[np.uint64(at + 3)] = total(r_sum), total(s_sum)


@long_kernel
def reduce_each(matrices: Floats, size: int) -> tuple[Floats, Floats]:
    """The bands of packed matrices, and each Q as packed reflections I − uuᵀ, a u to a row."""
    bands, reflections = np.zeros((len(matrices), 2, size)), np.zeros(matrices.shape)
    step = row_step(size + LANES)  # a whole vector of zeros may be stored after any entry
    first = padded(size) * step
    work = aligned_zeros(first + (_MIRRORED + 1) * step)
    u, w = first + _U * step, first + _W * step
    coming, image = first + _NEXT * step, first + _IMAGE * step
    for each in range(len(matrices)):
        matrix, reflection = matrices[each], reflections[each]
        for at in range(first, len(work)):
            work[np.uint64(at)] = 0.0
        for i in range(size):
            for j in range(i + 1):
                work[np.uint64(i * step + j)] = matrix[np.uint64(row_start(i) + j)]
            for j in range(i & -LANES, i):
                work[np.uint64(j * step + i)] = matrix[np.uint64(row_start(i) + j)]
        for i in range(size - 1, -1, -1):
            own = _own(work, i, step, first)
            for j in range(0, i + 1, LANES):
                row = _updated(work, i * step + j, own, load(work, u + j), load(work, w + j))
                store(work, coming + j, row)
                store(work, image + j, splat(0.0))
            bands[each, 0, i] = work[coming + i]
            store(work, coming + i, splat(0.0))
            square, scale = dot(work, coming, work, coming, i), 0.0
            if square > _NEGLIGIBLE:
                norm = math.copysign(math.sqrt(square), work[coming + i - 1])
                work[coming + i - 1] += norm
                bands[each, 1, i], scale = -norm, 1 / math.sqrt(norm * work[coming + i - 1])
            for j in range(0, i, LANES):
                store(work, coming + j, splat(scale) * load(work, coming + j))
            add_scaled(reflection, row_start(i), 1.0, work, coming, i)
            _update_and_multiply(work, i, step, first)
            along = splat(0.0)
            for j in range(0, i, LANES):
                store(work, u + j, load(work, coming + j))
                store(work, w + j, load(work, image + j) + load(work, first + _MIRRORED * step + j))
                along += load(work, u + j) * load(work, w + j)
            along = splat(total(along) / 2)
            for j in range(0, i, LANES):
                store(work, w + j, load(work, w + j) - along * load(work, u + j))
            store(work, w + i, splat(0.0))
    return bands, reflections


@long_kernel
def reflect_each(reflections: Floats, vectors: Floats, back: bool) -> None:
    """Each vector becomes Qᵀ times itself, or Q times itself if `back`."""
    size = vectors.shape[1]
    for each in range(len(vectors)):
        reflection, vector = reflections[each], vectors[each]
        for turn in range(size):
            i = turn if back else size - 1 - turn
            along = dot(reflection, row_start(i), vector, 0, i)
            add_scaled(vector, 0, -along, reflection, row_start(i), i)


@long_kernel
def multiply_each(bands: Floats, vectors: Floats) -> Floats:
    products = np.empty(vectors.shape)
    for each in range(len(bands)):
        for i in range(vectors.shape[1]):
            products[each, i] = bands[each, 0, i] * vectors[each, i]
        for i in range(1, vectors.shape[1]):
            products[each, i] += bands[each, 1, i] * vectors[each, i - 1]
            products[each, i - 1] += bands[each, 1, i] * vectors[each, i]
    return products


@kernel
def log_of_product(factors: Floats, first: int, step: int) -> float:
    """Of those from `first` on, each at least 1. It takes far fewer logarithms than factors."""
    logs, product = 0.0, 1.0
    for at in range(first, len(factors), step):
        factor = factors[np.uint64(at)]
        if max(product, factor) > _LARGEST_FACTOR:
            logs, product = logs + math.log(product), 1.0
        product *= factor
    return logs + math.log(product)


@long_kernel
def eliminate_each(
    bands: Floats, shifts: Floats, cross: Floats, pulled: Floats, bent: Floats, offset: Floats
) -> Floats:
    """Eliminate R⁻¹ = T + λI for each T, and each λ of `shifts`.

    Returns as [which, λ, T], with c, p, b and o the four vectors: cᵀRc, pᵀRc, pᵀRb, oᵀRc, oᵀRp,
    oᵀRo, the trace of RT, and the log determinant of I + T/λ.
    """
    count, size, width = len(bands), bands.shape[2], len(shifts)
    found, pivots, forms = np.empty((8, width, count)), np.empty(size * LANES), np.empty(7 * LANES)
    zero, one = splat(0.0), splat(1.0)
    for each in range(count):
        for first in range(0, width, LANES):
            shift = load_first(shifts, first, width - first)
            c = p = b = o = reciprocal = growth = cc = pc = pb = oc = op = oo = trace = zero
            for i in range(size):
                beside = splat(bands[each, 1, i])
                ratio = beside * reciprocal
                # The pivot is λ + excess, and `growth` is the derivative of that excess by λ.
                excess = splat(bands[each, 0, i]) - ratio * beside
                excess = if_less(excess, zero, zero, excess)
                growth, reciprocal = ratio * ratio * (one + growth), one / (shift + excess)
                c, p = splat(cross[each, i]) - ratio * c, splat(pulled[each, i]) - ratio * p
                b, o = splat(bent[each, i]) - ratio * b, splat(offset[each, i]) - ratio * o
                cc, pc = cc + c * reciprocal * c, pc + p * reciprocal * c
                pb, oc = pb + p * reciprocal * b, oc + o * reciprocal * c
                op, oo = op + o * reciprocal * p, oo + o * reciprocal * o
                trace += (excess - shift * growth) * reciprocal
                store(pivots, i * LANES, one + excess / shift)
            for which, form in enumerate((cc, pc, pb, oc, op, oo, trace)):
                store(forms, which * LANES, form)
            for lane in range(min(LANES, width - first)):
                for which in range(7):
                    found[which, first + lane, each] = forms[which * LANES + lane]
                found[7, first + lane, each] = log_of_product(pivots, lane, LANES)
    return found


@inner
def _count_below(bands: Floats, bound: float) -> int:
    """T has as many eigenvalues below x as T − xI has negative pivots."""
    count, pivot = 0, 1.0
    for i in range(bands.shape[1]):
        pivot = bands[0, i] - bound - bands[1, i] * (bands[1, i] / (pivot or _NEGLIGIBLE))
        count += pivot < 0
    return count


@long_kernel
def any_between(bands: Floats, lows: Floats, highs: Floats) -> bool:
    """Whether some T has an eigenvalue between its two bounds."""
    for each in range(len(bands)):
        if _count_below(bands[each], lows[each]) < _count_below(bands[each], highs[each]):
            return True
    return False


@long_kernel
def largest_eigenvalue(bands: Floats) -> float:
    """Of a positive semi-definite T, by halving."""
    low = 0.0
    for entry in bands[0]:
        low = max(low, entry)
    high = 3 * low
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        above = _count_below(bands, middle) == bands.shape[1]
        low, high = (low, middle) if above else (middle, high)
    return high

"""A triangular factor of the rows on the margin, updated as they come and go.

RᵀR is the Gram matrix of the rows (z_i, η·a_i), which acts as ZZᵀ wherever aᵀγ is held fixed.
With explicit rows it comes from their QR factorisation, which does not square their conditioning.
"""

from typing import NamedTuple

import numpy as np

from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.errors import InputError
from qpforms.form.basis import DEPENDENT
from qpforms.form.form import Form
from qpforms.numerics.arrays import EPS, Array, Index, centre_of, dense
from qpforms.numerics.jit import jit_helper, jit_helper_reordered

MAX_GRAM_ROWS = 10_000
MAX_ENTRIES = 50_000_000
# Up to this many columns the rows themselves are factorised, however few they are.
FEW_COLUMNS = 200
REFINEMENTS = 3


class Elbow(NamedTuple):
    explicit: bool
    table: Array  # explicit: a line for each coordinate of (z, η·a); otherwise the Gram matrix
    magnitude: Array  # the largest entry in each line
    a: Array
    eta: float
    size: Index  # one entry: how much of the arrays below is in use
    rows: Index
    R: Array
    Q: Array  # orthonormal rows, if explicit


def empty_elbow(form: Form) -> Elbow:
    rows, n = form.rows, form.n
    explicit = rows.explicit and n * rows.d <= MAX_ENTRIES
    explicit = explicit and (rows.d <= FEW_COLUMNS or rows.d <= n // 2 or n > MAX_GRAM_ROWS)
    if explicit:
        X = dense(rows.block(np.arange(n))[0])
        if form.offset_absorbs_shifts:
            X -= centre_of(X)
        eta = float(np.abs(X).max(initial=0.0)) or 1.0
        table = np.ascontiguousarray(np.vstack([X.T * form.sign, eta * form.a]))
        magnitude = np.abs(table).max(axis=1)
    else:
        table = _gram(form)
        magnitude = np.sqrt(np.abs(table.diagonal()) * table.diagonal().max())
        eta = float(magnitude.max()) ** 0.5 or 1.0
    most = min(n, len(table)) + 1
    R = np.zeros((most, most))
    Q = np.zeros((most, len(table) * explicit))
    size = np.zeros(1, dtype=np.intp)
    index = np.zeros(most, dtype=np.intp)
    return Elbow(bool(explicit), table, magnitude, np.array(form.a), eta, size, index, R, Q)


def _gram(form: Form) -> Array:
    rows, n = form.rows, form.n
    if n > MAX_GRAM_ROWS:
        raise InputError(
            f"path takes at most {MAX_GRAM_ROWS:,} distinct rows with a kernel or with more than "
            f"{MAX_ENTRIES:,} entries in X, but there are {n:,}."
        )
    if isinstance(rows, KernelRows) and rows.matrix.given is None:  # spare the cache a copy
        table = rows.matrix.table.take(rows.index)
        sign = form.sign * rows.flip
        gram = table.values(table.points)
        gram *= sign
        gram *= sign[:, None]
    else:
        rows.gram(np.arange(n), form.sign, gram := np.empty((n, n)))
    return gram


@jit_helper
def append(elbow: Elbow, row: int, coef: Array) -> bool:
    """Add a row if it is independent. If not, fill `coef` with its make-up from the others."""
    m = elbow.size[0]
    pivot = _orthogonalise(elbow, row, coef) if elbow.explicit else _eliminate(elbow, row, coef)
    if not pivot > 0:
        _solve_upper(elbow.R, m, coef)
        return False
    for k in range(m):
        elbow.R[k, m] = coef[k]
    elbow.R[m, m] = pivot
    elbow.rows[m] = row
    elbow.size[0] = m + 1
    return True


@jit_helper
def remove(elbow: Elbow, position: int) -> None:
    """Drop a column of R, and restore its shape with Givens rotations."""
    R = elbow.R
    Q = elbow.Q
    m = elbow.size[0] - 1
    for k in range(m + 1):
        line = R[k, max(position, k - 1) : m + 1]
        for j in range(len(line) - 1):
            line[j] = line[j + 1]
    for k in range(position, m):
        length = np.hypot(R[k, k], R[k + 1, k])
        cos = R[k, k] / length
        sin = R[k + 1, k] / length
        _rotate(R[k, k:m], R[k + 1, k:m], cos, sin)
        _rotate(Q[k], Q[k + 1], cos, sin)
        elbow.rows[k] = elbow.rows[k + 1]
    elbow.size[0] = m


@jit_helper
def direction(elbow: Elbow, d: Array, rates: Array) -> float:
    """Fill in dγ/dλ on the elbow and d(λr)/dλ on all rows; return the latter's rounding."""
    m = elbow.size[0]
    a = elbow.a
    index = elbow.rows
    Q = elbow.Q
    balance = np.empty(m)
    step = np.empty(m)
    w = np.empty(Q.shape[1])
    for k in range(m):  # R⁻ᵀa, which an explicit factorisation already holds
        d[k] = 0.0
        balance[k] = Q[k, -1] / elbow.eta if elbow.explicit else a[index[k]]
    if a[0] != 0 and not elbow.explicit:
        _solve_lower(elbow.R, m, balance)
    # Start from the offset that suits the first row, so that an elbow of one class has d = 0.
    offset = a[index[0]]
    size = 2.0
    residual = 0.0
    for i in range(len(rates)):
        rates[i] = 1.0 - a[i] * offset

    for _ in range(REFINEMENTS):
        for k in range(m):
            step[k] = rates[index[k]]
        _solve_lower(elbow.R, m, step)
        if a[0] != 0:
            offset = _dot(balance, step) / _dot(balance, balance)
            _subtract(step, offset, balance)
            _subtract(rates, offset, a)
        for j in range(len(w)):
            w[j] = 0.0
        for k in range(m):
            _subtract(w, -step[k], Q[k])
        _solve_upper(elbow.R, m, step)
        _subtract(d[:m], -1.0, step)
        lines, coef = (np.arange(len(w) - 1), w) if elbow.explicit else (index[:m], step)
        _subtract_lines(rates, elbow.table, lines, coef)
        size = size + abs(offset)
        residual = 0.0
        for k in range(len(lines)):
            size += abs(coef[k]) * elbow.magnitude[lines[k]]
        for k in range(m):
            residual = max(residual, abs(rates[index[k]]))
        if residual <= 64 * EPS * size:
            break
    return float(8 * EPS * size + 4 * residual)


@jit_helper
def _orthogonalise(elbow: Elbow, row: int, coef: Array) -> float:
    """Gram–Schmidt, repeated until it stops cancelling."""
    m = elbow.size[0]
    Q = elbow.Q
    rest = Q[m]
    for j in range(len(rest)):
        rest[j] = elbow.table[j, row]
    for k in range(m):
        coef[k] = 0.0
    square = np.inf
    for _ in range(4):
        for k in range(m):
            along = _dot(Q[k], rest)
            coef[k] += along
            _subtract(rest, along, Q[k])
        before = square
        square = _dot(rest, rest)
        if square >= before / 4:
            break
    independent = False
    for j in range(len(rest)):
        independent |= abs(rest[j]) > DEPENDENT * elbow.magnitude[j] > 0
        rest[j] /= np.sqrt(square)
    return np.sqrt(square) if independent and m < len(rest) else 0.0


@jit_helper
def _eliminate(elbow: Elbow, row: int, coef: Array) -> float:
    """One step of Cholesky's method."""
    m = elbow.size[0]
    lift = elbow.eta**2 * elbow.a[row]
    for k in range(m):
        coef[k] = elbow.table[row, elbow.rows[k]] + lift * elbow.a[elbow.rows[k]]
    _solve_lower(elbow.R, m, coef)
    diagonal = elbow.table[row, row] + lift * elbow.a[row]
    square = diagonal - _dot(coef[:m], coef)
    return np.sqrt(square) if square > 32 * EPS * diagonal else 0.0


@jit_helper
def _solve_lower(R: Array, m: int, x: Array) -> None:
    for k in range(m):
        x[k] /= R[k, k]
        _subtract(x[k + 1 : m], x[k], R[k, k + 1 : m])


@jit_helper
def _solve_upper(R: Array, m: int, x: Array) -> None:
    for k in range(m - 1, -1, -1):
        x[k] = (x[k] - _dot(R[k, k + 1 : m], x[k + 1 : m])) / R[k, k]


@jit_helper_reordered
def _dot(u: Array, v: Array) -> float:
    total = 0.0
    for j in range(len(u)):
        total += u[j] * v[j]
    return total


@jit_helper
def _subtract(target: Array, factor: float, source: Array) -> None:
    for j in range(len(target)):
        target[j] -= factor * source[j]


@jit_helper_reordered
def _subtract_lines(target: Array, table: Array, lines: Index, coef: Array) -> None:
    whole = len(lines) - len(lines) % 4
    for k in range(0, whole, 4):
        u = table[lines[k]]
        v = table[lines[k + 1]]
        x = table[lines[k + 2]]
        y = table[lines[k + 3]]
        p = coef[k]
        q = coef[k + 1]
        r = coef[k + 2]
        s = coef[k + 3]
        for j in range(len(target)):
            target[j] -= p * u[j] + q * v[j] + r * x[j] + s * y[j]
    for k in range(whole, len(lines)):
        _subtract(target, coef[k], table[lines[k]])


@jit_helper
def _rotate(u: Array, v: Array, cos: float, sin: float) -> None:
    for j in range(len(u)):
        u[j], v[j] = cos * u[j] + sin * v[j], cos * v[j] - sin * u[j]

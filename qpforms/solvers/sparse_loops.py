"""Compiled loops over rows Z in compressed form: their entries, columns and starts."""

from typing import Any

import numpy as np

from qpforms.core.arrays import Array, Index
from qpforms.core.jit import jit_reordered

Compressed = tuple[Array, Any, Any]


@jit_reordered
def scores(Z: Compressed, index: Index, w: Array, out: Array) -> None:
    """out = Z[index] @ w."""
    data, columns, starts = Z
    for k in range(len(index)):
        total = 0.0
        for p in range(starts[index[k]], starts[index[k] + 1]):
            total += data[p] * w[columns[p]]
        out[k] = total


@jit_reordered
def add(Z: Compressed, index: Index, coef: Array, w: Array) -> None:
    """w += coef @ Z[index]."""
    data, columns, starts = Z
    for k in range(len(index)):
        factor = coef[k]
        for p in range(starts[index[k]], starts[index[k] + 1]):
            w[columns[p]] += factor * data[p]


@jit_reordered
def sweep(
    Z: Compressed,
    order: Index,
    rows: Array,
    q: float,
    t: float,
    stiffness: float,
    imbalance: float,
    alpha: Array,
    w: Array,
) -> float:
    """Maximise over each α_i in turn, under a penalty on the imbalance, and return that.

    A line of `rows` holds a_i, the cap, and the inverse of |z_i|² + stiffness.
    """
    data, columns, starts = Z
    for i in order:
        r = q - rows[i, 0] * (t + stiffness * imbalance)
        for p in range(starts[i], starts[i + 1]):
            r -= data[p] * w[columns[p]]
        moved = min(max(alpha[i] + r * rows[i, 2], 0.0), rows[i, 1])
        step, alpha[i] = moved - alpha[i], moved
        if step != 0:
            imbalance += rows[i, 0] * step
            for p in range(starts[i], starts[i + 1]):
                w[columns[p]] += step * data[p]
    return imbalance


@jit_reordered
def conjugate_gradients(
    Z: Compressed, vectors: Array, reduction: float, floor: float, count: int, w: Array
) -> tuple[int, float]:
    """Bring all rows of Z towards the margin, pinning each multiplier that meets a bound.

    `vectors` holds a, the caps, the preconditioner, r and α; the last three change, as does w.
    Returns the number of steps and the change in t.
    """
    a, caps, scale, r, alpha = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    m, shift, previous, goal = len(a), 0.0, np.inf, -1.0
    direction, response, image, index = np.zeros(m), np.zeros(m), np.zeros(len(w)), np.arange(m)
    for taken in range(count):
        # t absorbs the part of r along a, which keeps the steps on aᵀα = δ.
        along = total = energy = curvature = 0.0
        for k in range(m):
            along += scale[k] * a[k] * r[k]
            total += scale[k]
        level = along / (total + 1e-300)
        shift += level
        for k in range(m):
            r[k] -= level * a[k]
            energy += scale[k] * r[k] * r[k]
        goal = max(energy * reduction**2, total * floor**2) if goal < 0 else goal
        if energy <= goal:
            return taken, shift
        for k in range(m):
            direction[k] = scale[k] * r[k] + energy / previous * direction[k]
        for j in range(len(w)):
            image[j] = 0.0
        add(Z, index, direction, image)
        scores(Z, index, image, response)
        for k in range(m):
            curvature += direction[k] * response[k]
        step, blocker = energy / max(curvature, 1e-100 * energy), -1
        for k in range(m):
            space = caps[k] - alpha[k] if direction[k] > 0 else alpha[k]
            if step * abs(direction[k]) > space:
                step, blocker = space / abs(direction[k]), k
        for k in range(m):
            alpha[k] = min(max(alpha[k] + step * direction[k], 0.0), caps[k])
            r[k] -= step * response[k]
        for j in range(len(w)):
            w[j] += step * image[j]
        previous = energy
        if blocker >= 0:
            alpha[blocker] = caps[blocker] if direction[blocker] > 0 else 0.0
            scale[blocker], previous = 0.0, np.inf
            if taken < 3:  # the free set is still wrong, which sweeps mend faster
                return taken + 1, shift
    return count, shift

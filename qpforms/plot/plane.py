"""Places in the picture plane: the window, and many columns as one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse.linalg

from qpforms.numerics.arrays import Array, Matrix

ASPECT = 4 / 3
LEAST_FILL = 0.2  # of an axis: with less, the points are squeezed into a corner or a strip
SAMPLED_ROWS = 5000
POINT_SPAN = 1e-3  # of its distance from 0: the least window around a constant column


@dataclass(frozen=True, eq=False)
class Window:
    low: Array
    high: Array
    is_to_scale: bool  # both axes have one unit, so right angles look right

    @classmethod
    def around(
        cls,
        points: Array,
        *,
        with_origin: bool = False,
        pad: float = 0.1,
        least_fill: float = LEAST_FILL,
    ) -> "Window":
        """The origin and a common unit are given up if the points would then fill too little."""
        low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
        reach = np.maximum(high, 0) - np.minimum(low, 0)
        if with_origin and ((LEAST_FILL * reach <= high - low) | (high == low)).all():
            low, high = np.minimum(low, 0), np.maximum(high, 0)
        centre = (low + high) / 2
        span = high - low
        span = np.where(span > 0, span, np.maximum(span.max() or 1.0, POINT_SPAN * np.abs(centre)))
        to_scale = np.maximum(span, span[::-1] * [ASPECT, 1 / ASPECT])
        is_to_scale = len(span) == 2 and bool((span >= least_fill * to_scale).all())
        if is_to_scale:
            span = to_scale
        return cls(centre - (0.5 + pad) * span, centre + (0.5 + pad) * span, is_to_scale)

    @property
    def span(self) -> Array:
        return self.high - self.low

    def holds(self, points: Array) -> bool:
        return bool(((self.low <= points) & (points <= self.high)).all())

    def feet(self, points: Array, w: Array, rises: Array) -> Array:
        """The places nearest the points, as drawn, at which <w, x> is greater by `rises`."""
        units = self.span / np.array([ASPECT, 1])[: len(w)]
        direction = w * (units / units.max()) ** 2
        return points + rises[:, None] * (direction / float(direction @ w))


def onto_sphere(points: Array, centre: Array, radius: float) -> Array:
    """The nearest places on a sphere, for points that are outside it."""
    arms = points - centre
    return centre + arms * (radius / np.linalg.norm(arms, axis=1, keepdims=True))


def main_direction(X: Matrix, w: Array | None) -> Array:
    """The direction of greatest variance that is orthogonal to w, or 0 if there is none."""
    n, d = X.shape
    rng = np.random.default_rng(0)
    sample: Any = X[np.sort(rng.choice(n, min(n, SAMPLED_ROWS), replace=False))]
    mean = np.asarray(sample.mean(axis=0))
    unit = w / np.linalg.norm(w) if w is not None and w.any() else np.zeros(d)

    def across(v: Array) -> Array:
        return v - unit * (unit @ v)

    def scatter(v: Array) -> Array:
        centred = sample @ across(v) - mean @ across(v)
        return across(centred @ sample - centred.sum() * mean)

    start = scatter(rng.normal(size=d))
    if d < 2 or not start.any():
        return np.zeros(d)
    operator: Any = scipy.sparse.linalg.LinearOperator
    _, vectors = scipy.sparse.linalg.eigsh(operator((d, d), scatter), 1, v0=start, tol=1e-6)
    direction = across(vectors[:, 0])
    return direction * np.sign(direction[np.abs(direction).argmax()])

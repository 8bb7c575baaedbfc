"""The dual's variables and gradient, from which SMO takes a block at a time."""

import numpy as np

from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.data.kernels.rough import RoughScores
from qpforms.form import offsets
from qpforms.form.form import Form
from qpforms.numerics.arrays import EPS, Array, Index, length, pick, where
from qpforms.solvers.dual.face import Face
from qpforms.solvers.dual.smo import DualBlock
from qpforms.solvers.primal.interior import Estimate

MAX_BLOCK = 8000
# For each entry of a block's Gram matrix: itself, its factor, and a piece of that being made.
BYTES_PER_ENTRY = 24
# The rows next to the margin that a block takes for each violator. They save blocks, so it takes
# more where the data has so few columns that their values cost little.
FEW_NEIGHBOURS, MANY_NEIGHBOURS, FEW_COLUMNS = 0.5, 1.75, 12
# A start enters in batches of this many kernel values, or rows, between looks at the clock.
BATCH_VALUES, LEAST_BATCH = 20_000_000, 256


class DualState:
    """v = signs·α in its box, and the dual's gradient G there. Caps must be finite.

    A start that comes `in_batches` has `pending` rows until `enter_batch` has brought them all in.
    """

    def __init__(self, form: Form, gamma: Array, *, in_batches: bool = False) -> None:
        assert form.held is None, "the dual solvers know nothing of held rows"
        self.form = form
        self.rough: RoughScores | None = None
        self.random = np.random.default_rng(0)
        self.signs = form.a if form.has_offset else np.ones(form.n)
        self.flips = self.signs * form.sign
        ends = self.signs * form.caps * form.kappa
        self.low = np.minimum(ends, 0.0)
        self.high = np.maximum(ends, 0.0)
        self.groups = [form.members(group) for group in range(form.groups)]
        self.largest_block = _largest_block(form)
        self.neighbours = _neighbours(form)
        self.face = Face(form.n)
        self._space = np.empty(0)  # for each block's Gram matrix, as new memory is slow

        self._start = self.signs * gamma * form.kappa
        self.pending = where(gamma != 0)
        self._batch = max(BATCH_VALUES // form.d, LEAST_BATCH) if in_batches else form.n
        self.v = np.zeros(form.n)
        self._slopes = self.signs * form.q  # the gradient at v = 0
        self.enter_batch()

    @property
    def w(self) -> Array:
        return self.form.rows.combine(self.flips * self.v)

    def enter_batch(self) -> None:
        """Bring in rows from all over the start, so that a part of it is like the whole."""
        stride = 1 + len(self.pending) // (self._batch + 1)
        batch = self.pending[::stride]
        self.pending = np.delete(self.pending, slice(None, None, stride))
        self.v[batch] = self._start[batch]
        self.G = self._gradient()

    def coarsen(self, rough: RoughScores) -> None:
        """Go on in float32."""
        self._sharp_v = self.v.copy()
        self.rough = rough

    def seconds_to_sharpen(self) -> float:
        if self.rough is None:
            return 0.0
        return self.rough.precise_pace * np.count_nonzero(self.v != self._sharp_v)

    def sharpen(self) -> None:
        """Go on in float64."""
        self.rough = None
        self.G = self._gradient()

    def gamma(self) -> Array:
        alpha = np.abs(self.v)
        return np.where(alpha >= self.high - self.low, self.form.caps, alpha / self.form.kappa)

    def estimate(self) -> Estimate:
        return Estimate(self.form.point(self.w, self.offsets()), self.gamma())

    def offsets(self) -> Array:
        return offsets.best_shifts(self.form, self.signs * self.G).central()

    def values(self) -> tuple[float, float]:
        """The dual objective, and the gap to the primal one at the best offset."""
        form = self.form
        alpha = np.abs(self.v)
        r = self.signs * self.G - form.offset_terms(self.offsets())
        gap = (self.high - self.low - alpha) @ np.maximum(r, 0) + alpha @ np.maximum(-r, 0)
        return float((form.q * alpha).sum() + self.v @ self.G) / 2, float(gap)

    def by_group(self, index: Index) -> Index:
        """Some rows in the order that a block needs."""
        if self.form.groups == 1:
            return index
        return index[np.argsort(self.form.group[index], kind="stable")]

    def block(self, index: Index) -> DualBlock:
        """The program on some rows. Its Gram matrix lasts until the next block is made."""
        form = self.form
        m = len(index)
        if len(self._space) < (m + 1) ** 2:
            side = max(min(3 * m // 2, self.largest_block, form.n), m) + 1
            del self._space
            self._space = np.empty(side * side)
        Q = self._space[: (m + 1) ** 2].reshape(m + 1, m + 1)
        form.rows.gram(index, self.flips[index], Q)
        Q[m] = Q[:, m] = 0.0

        G, v, low, high = vectors = np.zeros((4, m + 1))
        for vector, whole in zip(vectors, (self.G, self.v, self.low, self.high), strict=True):
            vector[:m] = whole[index]
        if not form.has_offset:
            low[m], high[m] = -np.inf, np.inf
        groups = pick(form.group, index)
        starts = np.concatenate([[0], where(groups[1:] != groups[:-1]) + 1, [m + 1]])
        return DualBlock(Q, G, v, low, high, starts, index, self.face)

    def accept(self, block: DualBlock) -> None:
        rows, v = block.rows, block.v[:-1]
        change = v - self.v[rows]
        self.v[rows] = v
        if self.rough:
            self.G -= self.flips * self.rough.scores(rows, self.flips[rows] * change)
        else:
            self.G = self._gradient()

    def resolution(self) -> float:
        """The violation below which rounding decides."""
        form = self.form
        extent = form.rows.extent
        if self.rough:
            size = self.rough.rounding / (4 * EPS) * length(self.v)
        elif form.rows.explicit:
            size = extent.radius**2 * length(self.v)
        else:  # the kernel values' roundings add up like a random walk
            size = length(extent.magnitude * self.w)
        return 4 * EPS * (size + (form.q_size or float(np.abs(self.G).max())))

    def _gradient(self) -> Array:
        # Kernel rows remember their last product, so this costs only the rows that moved.
        return self._slopes - self.flips * self.form.rows.scores(self.w)


def _neighbours(form: Form) -> float:
    rows = form.rows.distinct
    if not isinstance(rows, KernelRows):
        return 1.0
    table = rows.matrix.table
    return MANY_NEIGHBOURS if table.d <= FEW_COLUMNS else 1.0 if table.is_cheap else FEW_NEIGHBOURS


def _largest_block(form: Form) -> int:
    rows = form.rows.distinct
    if not isinstance(rows, KernelRows):
        return MAX_BLOCK
    return int(min(MAX_BLOCK, (rows.matrix.block_bytes / BYTES_PER_ENTRY) ** 0.5))

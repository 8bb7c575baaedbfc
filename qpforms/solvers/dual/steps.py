"""A record of SMO's steps, for teaching and for plots."""

from dataclasses import dataclass

import numpy as np

from qpforms.errors import InputError
from qpforms.form.form import Form
from qpforms.naming import public
from qpforms.numerics.arrays import Array, Index
from qpforms.numerics.clock import Clock
from qpforms.solvers.dual.state import DualState

MAX_STEPS, MAX_ROWS = 10_000, 2000


@public
@dataclass(frozen=True, eq=False)
class Steps:
    """SMO's progress: one entry for the start, and one for each of the first 10,000 steps.

    Attributes
    ----------
    pair : ndarray of int, shape (entries, 2)
        The two rows whose multipliers moved. −1 stands for none: at the start, and where a
        program without an offset moved one alone.
    alpha : ndarray, shape (entries, rows)
        All multipliers, always inside their box.
    objective : ndarray, shape (entries,)
        The dual objective.
    gap : ndarray, shape (entries,)
        The primal objective, at its best offset, less the dual one. A hard margin's w is first
        scaled to meet every constraint, so its gap is infinite until w separates the classes.
    """

    pair: Index
    alpha: Array
    objective: Array
    gap: Array

    def __len__(self) -> int:
        return len(self.pair)

    @property
    def is_cut(self) -> bool:
        """Whether the record ends because it is full, so that the solve went on without it."""
        return len(self) > MAX_STEPS


def require_recordable(form: Form) -> None:
    if form.n > MAX_ROWS:
        raise InputError(f"record takes at most {MAX_ROWS:,} rows, not {form.n:,}.")


def record_steps(state: DualState, tol: float, clock: Clock, *, is_hard: bool) -> Steps:
    """Run plain SMO on all rows, one step at a time, until the relative gap is below tol."""
    index = state.by_group(np.arange(state.form.n))
    block = state.block(index)
    row_at = np.append(index, -1)  # the block's spare variable is no row
    pair = np.full(2, -1)
    history = []
    while True:
        state.v[index] = block.v[:-1]
        state.G[index] = block.G[:-1]
        value, gap = state.values()
        if is_hard:
            gap = max(_hard_margin_objective(state) - value, 0.0)
        history.append((row_at[pair], np.abs(state.v), value, gap))
        is_solved = gap <= tol * abs(value) or block.violation() <= state.resolution()
        if is_solved or len(history) > MAX_STEPS or not clock.tick("SMO"):
            return Steps(*map(np.array, zip(*history, strict=True)))
        block.steps(1, 0.0, pair)


def _hard_margin_objective(state: DualState) -> float:
    """½|w|² at the least multiple of w that meets every margin.

    The state's own gap would charge each shortfall at the huge caps that stand in for none.
    """
    form = state.form
    margins = form.q - state.signs * state.G  # y·<w, x>
    least = margins.min()
    if form.has_offset:  # the best b gives both classes the same least margin
        least = (margins[state.signs > 0].min() + margins[state.signs < 0].min()) / 2
    if least <= 0:
        return np.inf
    return float(np.abs(state.v) @ margins / (2 * least**2))

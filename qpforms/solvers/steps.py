"""A record of SMO's steps, for teaching and for plots."""

from dataclasses import dataclass

import numpy as np

from qpforms.core.arrays import Array, Index
from qpforms.solvers.clock import Clock
from qpforms.solvers.decomposition import DualState

MAX_STEPS = 10_000


@dataclass(frozen=True, eq=False)
class Steps:
    """SMO's progress. Entry 0 is the start, whose pair is (−1, −1)."""

    pair: Index  # the two rows that moved; −1 stands for none, in a program without an offset
    alpha: Array  # one row of multipliers for each entry
    objective: Array  # of the dual
    gap: Array  # the primal objective, at the best offset, less the dual one

    def __len__(self) -> int:
        return len(self.pair)


def record_steps(state: DualState, tol: float, clock: Clock) -> Steps:
    """Run plain SMO on all rows, one step at a time, until the relative gap is below tol."""
    n = state.form.n
    block, pair, history = state.block(np.arange(n)), np.full(2, -1), []
    state.v, state.G = block.v[:-1], block.G[:-1]
    while True:
        value, gap = state.values()
        history.append((np.where(pair < n, pair, -1), np.abs(state.v), value, gap))
        solved = gap <= tol * abs(value) or block.steps(0, 0.0) <= state.resolution()
        if solved or len(history) > MAX_STEPS or not clock.tick("SMO"):
            return Steps(*map(np.array, zip(*history, strict=True)))
        block.steps(1, 0.0, pair)

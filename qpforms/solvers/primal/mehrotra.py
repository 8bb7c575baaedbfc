"""Mehrotra's predictor and corrector, for

    minimise ½yᵀHy + slope·y + Σ ψ_i(r_i − A_i y),    ψ_i(r) = max of γr − ½d_i γ² over 0 ≤ γ ≤ s_i.

With a *compliance* d_i of 0 that is a hinge. Eliminating the rows leaves one square system for each
iteration, whose side is that of y.
"""

import math
from collections.abc import Callable

import numpy as np

from qpforms.numerics import cholesky
from qpforms.numerics.arrays import Array, Index, Mask, Matrix
from qpforms.numerics.jit import jit_reordered, larger
from qpforms.solvers.primal.thinning import Thinning

MAX_ITERATIONS = 150
# A step goes this share of the way to the boundary. One that is shorter than STUCK is no step, and
# neither is one to a gap whose square would be subnormal.
TO_BOUNDARY, STUCK, LEAST_GAP = 0.995, 1e-8, 1e-200
# After a step of this length, the rates at which the values fell tell which are heading for 0.
LONG_STEP = 0.5

# The rows of the state: γ and β = s − γ, and then their partners, the surplus and the slack ξ.
GAMMA, BETA, SURPLUS, SLACK = range(4)


class Mehrotra:
    """The iterates from y = 0 and a positive `state`. The state and r are updated in place.

    `matrix(rows, roots)` is H + AᵀDA, with √D given on some rows.
    """

    def __init__(
        self,
        A: Matrix,
        H: Array,
        matrix: Callable[[Index, Array], Array],
        slope: Array,
        r: Array,
        state: Array,
        compliance: Array,
    ) -> None:
        self.y = np.zeros(len(slope))
        self.state = state
        self.gap = float(state[:SURPLUS].ravel().dot(state[SURPLUS:].ravel()))
        self.total = 0.0  # Σγ
        self.reach = 0.0  # the length of the last step

        self._A = A
        self._transposed = A.T
        self._H = H
        self._matrix = matrix
        self._slope = slope
        self._step = np.empty(state.shape)
        r -= compliance * state[GAMMA]
        # Newton's equations give the new γ as `pushed` − D·Ay, where √D is `roots`.
        inverse = state[SURPLUS] / state[GAMMA] + state[SLACK] / state[BETA]
        self._roots = roots = (inverse + compliance) ** -0.5
        self._pushed = state[GAMMA] + roots * roots * r
        self._rows = state, self._step, r, compliance, roots, self._pushed
        self._thinning = Thinning.of(A)
        self._in_matrix = np.arange(len(r)), roots

    def advance(self) -> bool:
        """Take one step, unless the method is stuck."""
        A = self._A
        factor = cholesky.ridged_factor(self._matrix(*self._in_matrix))
        gradient = self._H.dot(self.y) + self._slope
        old_roots = self._roots.copy() if self._thinning else self._roots

        predictor = cholesky.solve(factor, self._transposed.dot(self._pushed) - gradient)
        _advance(A.dot(predictor), True, self.gap, *self._rows)
        corrector = cholesky.solve(factor, self._transposed.dot(self._pushed) - gradient)
        self.reach, self.gap, self.total = _advance(A.dot(corrector), False, self.gap, *self._rows)
        if not self.reach:
            return False
        self.y += self.reach * corrector
        if self._thinning:
            self._in_matrix = self._thinning.draw(factor, old_roots, self._roots)
        return True

    def heading_for_zero(self, caps: Array, size: float) -> Mask:
        """Whether γ is, and whether β is, given the size of the shortfalls.

        Of each complementary couple, the one that is smaller on its own scale is heading for 0.
        After a long step that is the one which fell faster (Tapia's indicator).
        """
        state = self.state
        if self.reach > LONG_STEP:
            scaled = self._step / state
            return scaled[:SURPLUS] < scaled[SURPLUS:]
        return state[:SURPLUS] < state[SURPLUS:] * (np.minimum(caps, state[GAMMA].max()) / size)


@jit_reordered
def _advance(
    dr: Array,
    is_predictor: bool,
    gap: float,
    state: Array,
    step: Array,
    r: Array,
    compliance: Array,
    roots: Array,
    pushed: Array,
) -> tuple[float, float, float]:
    """Finish a Newton step that changes the margins by dr, and set up the next one's equations.

    The corrector's step is taken, in place. Returns its length, which is 0 if the method is stuck,
    the gap and Σγ. The two steps share this function, as each one compiled delays a first solve.
    """
    n = len(r)
    steepest = TO_BOUNDARY
    for i in range(n):
        change = pushed[i] - state[GAMMA, i] - roots[i] * roots[i] * dr[i]
        for k in range(SURPLUS):
            # The predictor left in `step` what it asks of each product.
            aim = 0.0 if is_predictor else step[k + SURPLUS, i]
            own = state[k, i]
            partner = state[k + SURPLUS, i]
            partner_change = (aim - partner * change) / own - partner
            step[k, i] = change
            step[k + SURPLUS, i] = partner_change
            steepest = larger(steepest, larger(-change / own, -partner_change / partner))
            change = -change
    reach = TO_BOUNDARY / steepest

    next_gap = 0.0
    for i in range(n):
        for k in range(SURPLUS):
            own = state[k, i] + reach * step[k, i]
            next_gap += own * (state[k + SURPLUS, i] + reach * step[k + SURPLUS, i])
    if not is_predictor and not (next_gap > LEAST_GAP and reach > STUCK):
        return 0.0, gap, 0.0

    target = next_gap / (2 * n) * (next_gap / gap) * (next_gap / gap)  # Mehrotra's σμ
    total = 0.0
    for i in range(n):
        lift = 0.0
        if is_predictor:
            step[SURPLUS, i] = target - step[GAMMA, i] * step[SURPLUS, i]
            step[SLACK, i] = target - step[BETA, i] * step[SLACK, i]
            lift = step[SURPLUS, i] / state[GAMMA, i] - step[SLACK, i] / state[BETA, i]
        else:
            for k in range(4):
                state[k, i] += reach * step[k, i]
            inverse = state[SURPLUS, i] / state[GAMMA, i] + state[SLACK, i] / state[BETA, i]
            roots[i] = math.sqrt(1 / (inverse + compliance[i]))
            r[i] -= reach * (dr[i] + compliance[i] * step[GAMMA, i])
        pushed[i] = state[GAMMA, i] + roots[i] * roots[i] * (r[i] + lift)
        total += state[GAMMA, i]
    return reach, next_gap, total

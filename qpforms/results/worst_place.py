"""Where a named program's worst KKT residual lies."""

import numpy as np

from qpforms.certificate.kkt import KKTSums, Place, Residuals
from qpforms.certificate.proof import Proof
from qpforms.form.task import Task
from qpforms.numerics.arrays import Array
from qpforms.results.row_results import RowResults


def worst_place(
    task: Task, residuals: Residuals, proof: Proof, v: Array, sums: KKTSums, rows: RowResults
) -> Place | None:
    """v is Zᵀα."""
    stationarity, primal, dual, _ = sizes = vars(residuals).values()
    worst = max(sizes)
    if not worst:
        return None
    if stationarity == worst:
        return _in_variables(task, worst, proof.w - v, sums, rows)
    alpha = rows.alpha
    xi, beta = (
        (0.0 * alpha, 0.0 * alpha) if rows.xi is None or rows.beta is None else (rows.xi, rows.beta)
    )
    if dual == worst:
        of_margin, of_slack = -alpha, -beta
    elif primal == worst:
        of_margin, of_slack = task.expand(proof.r) - xi, -xi
    else:
        of_margin, of_slack = np.abs(alpha * (task.expand(proof.r) - xi)), np.abs(beta * xi)
    row, slack_row = int(of_margin.argmax()), int(of_slack.argmax())
    if of_slack[slack_row] > of_margin[row]:
        return "slack", slack_row
    half, row = divmod(row, len(task.data.weights))
    return task.program.margin_labels[half], row


def _in_variables(
    task: Task, worst: float, mismatch: Array, sums: KKTSums, rows: RowResults
) -> Place:
    form = task.form
    if sums.box == worst and rows.beta is not None:
        caps = task.expand(form.kappa * form.caps, 1.0)
        excess = np.abs(1 - (rows.alpha + rows.beta) / caps) * task.expand(np.ones(form.n))
        return "xi", int(excess.argmax())
    if sums.imbalance(form) == worst:
        excess = sums.balance - form.delta
        is_second = len(excess) > 1 and abs(excess[0] - excess[1]) > abs(excess.sum())
        return task.program.offsets[int(is_second)], ()
    if task.data.kernel is not None:
        return "w", ()
    return "w", int(np.abs(task.data.callers_w(mismatch)).argmax())

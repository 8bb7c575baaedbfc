"""What to say when w = 0 leaves a program without a classifier."""

from dataclasses import replace

from qpforms.certificate.proof import Proof
from qpforms.form.task import Task
from qpforms.numerics.arrays import Array
from qpforms.numerics.clock import Clock
from qpforms.solvers import routes

DEGENERATE = "w = 0, so no classifier exists"
AMID = (
    "The origin lies amid the data, as it does after centring or standardising. Use svdd, which "
    "needs no origin, or raw or min-max scaled data"
)
OVERLAP = "The classes overlap too much for this nu"


def remedy(task: Task, mean: Array, clock: Clock) -> str:
    """It suggests a larger ν only if there is one with w ≠ 0, or no time to find out."""
    if task.program.labelled:
        if (largest := _helpful_nu(task, clock)) is None:
            return f"{OVERLAP}, and for any other. Use a kernel, or other columns."
        return f"{OVERLAP}. Raise it; the largest is {largest}."
    if task.form.is_homogeneous and not task.data.rows.vanishes(mean):  # which is w at ν = 1
        return f"{AMID}, or raise nu above nu_threshold(X)."
    return f"{AMID}."


def _helpful_nu(task: Task, clock: Clock) -> float | None:
    """The largest ν that two classes allow, unless w = 0 there too."""
    form = task.form
    smaller_class = min(form.caps @ (form.a > 0), form.caps @ (form.a < 0))
    largest = min(float(2 * smaller_class / form.caps.sum()), 1.0)
    at_largest = replace(task, value=largest).form
    witness = routes.solve(at_largest.sparsified(), clock).witness
    assert isinstance(witness, Proof)
    is_zero = at_largest.vanishes(witness.w) or at_largest.rows.norm(witness.w) <= witness.error
    return None if is_zero and not clock.expired else largest

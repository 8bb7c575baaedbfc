"""A Problem that was built from a factory's variables and constraints is still about its data."""

from dataclasses import replace
from itertools import chain
from types import MappingProxyType

import cvxpy as cp
import numpy as np

from qpforms.form import offsets
from qpforms.form.programs import offset_signs
from qpforms.form.task import Task
from qpforms.numerics import precise
from qpforms.numerics.arrays import EPS, Array, frozen, length
from qpforms.programs.problem import factory_of
from qpforms.results.classifier import Classifier, classifier_of
from qpforms.results.placing import REGIONS, scores_at, signs_of
from qpforms.results.row_results import RowResults, RowSets
from qpforms.results.solution import Solution, Status

# A row is on the margin if it is this near, against its terms, besides what w's error allows.
ON_MARGIN = 64 * EPS
# Where there is no proof to give that error, values are taken to have this many digits.
UNPROVEN_ERROR = 1e-9
# A kernel's w needs no coefficients beside α if those give it to this accuracy.
SPANNED = 1e-12
# Refining and proving leave a multiplier of 0 within this share of the largest one.
NEGLIGIBLE = EPS


def with_data(problem: cp.Problem, solution: Solution) -> Solution:
    """The Solution with the factory's rows, classifier and row sets, if there is such a factory."""
    factory = factory_of(problem)
    if factory is None or "w" not in solution.primal:
        return solution
    task = factory.statement.task()
    program = task.program
    alpha = np.concatenate([solution.dual[label] for label in program.margin_labels])
    w = solution.primal["w"]
    if task.data.kernel is None:
        task = replace(task, data=task.data.covering(w))
    shown = offset_signs(program) * ([solution.primal[name] for name in program.offsets] or 0.0)
    own_w = _in_solvers_space(task, w, alpha)
    x = np.hstack([precise.widen(own_w), offsets.from_shown(shown)])

    exact = solution.exact
    if exact is not None and exact.dual is not None:
        parts = (exact.dual[label] for label in program.margin_labels)
        exact = replace(exact, alpha=tuple(chain.from_iterable(parts)))

    classifier = _classifier(task, x, length(w))
    return replace(
        solution,
        program=program,
        exact=exact,
        parameters=MappingProxyType(task.parameters),
        data=task.data.fresh(),
        index=task.data.index,
        classifier=classifier,
        rows=_rows(task, solution, classifier, x, alpha),
        degenerate=_is_degenerate(task, solution, own_w, float(alpha.sum())),
    )


def _is_degenerate(task: Task, solution: Solution, w: Array, mass: float) -> bool | None:
    """Whether w = 0 leaves no classifier, in a program that then has none."""
    form = task.form
    if not (form.is_homogeneous or (form.has_unit_margin and not task.program.labelled)):
        return False
    if solution.status != Status.OPTIMAL:
        return None
    moves_scores = form.has_unit_margin and form.rows.score_size(w) > UNPROVEN_ERROR
    return not moves_scores and form.rows.vanishes(w / (mass or 1.0))


def _in_solvers_space(task: Task, w: Array, alpha: Array) -> Array:
    """With a kernel, the Problem's w is in a factor F of K. The solvers' is an a with Fᵀa = w."""
    data = task.data
    if data.rows.explicit:
        return data.solvers_w(w)
    F = np.asarray(data.coordinates)
    coefficients = (task.form.sign * task.contract(alpha)).reshape(-1, data.rows.n).sum(axis=0)
    rest = w - coefficients @ F
    if length(rest) > SPANNED * length(w):
        coefficients += np.linalg.lstsq(F.T, rest)[0]
    return data.rows.combine(coefficients)


def _classifier(task: Task, x: Array, norm: float) -> Classifier:
    form, program = task.form, task.program
    threshold = 1.0 if program.one_class and form.has_unit_margin else 0.0
    offset = float(offsets.shown(x[:, form.d :])[0]) - threshold
    region = REGIONS[program.margin]
    radius = max(norm**2 + 2 * offset, 0.0) ** 0.5 if region == "ball" else None
    return classifier_of(task.data, x[0, : form.d], offset, region, radius)


def _rows(
    task: Task, solution: Solution, classifier: Classifier, x: Array, alpha: Array
) -> RowResults:
    form, data, general = task.form, task.data, solution.general
    assert general is not None
    labels = task.program.margin_labels
    slack = task.contract(np.concatenate([general.slack[label] for label in labels]))
    xi = solution.primal.get("xi")
    r = (0.0 if xi is None else task.contract(xi)) - slack
    size = form.margin_size(x[0]) + form.q_size
    doubt = UNPROVEN_ERROR * size
    if solution.w_error is not None:  # an error in w moves the offset too
        doubt = 2 * solution.w_error * form.rows.extent.radius
    doubt += ON_MARGIN * size
    beta = solution.dual.get("slack", None if xi is None else frozen(np.zeros(len(xi))))
    felt = np.where(alpha > NEGLIGIBLE * alpha.max(), alpha, 0.0)
    return RowResults(
        scores=frozen(scores_at(task, classifier, x[0])),
        alpha=frozen(alpha),
        xi=xi,
        beta=beta,
        sets=RowSets.of(task, task.contract(felt), r > doubt, r < -doubt),
        signs=signs_of(task),
        targets=data.targets,
        is_absent=None if isinstance(data.kept, slice) else data.weights == 0,
        is_doubled=task.program.paired,
    )

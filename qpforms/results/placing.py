"""Where a candidate's offset lies among the optimal ones, and what it makes of each row."""

from typing import NamedTuple

import numpy as np

from qpforms.certificate.kkt import RowValues
from qpforms.certificate.proof import DEFAULT_TOL, Proof
from qpforms.certificate.shortfalls import Shortfalls
from qpforms.data.rows import SCORE_ACCURACY
from qpforms.form import offsets
from qpforms.form.programs import offset_signs
from qpforms.form.task import Task
from qpforms.numerics.arrays import Array, frozen, within
from qpforms.results.candidate import Candidate
from qpforms.results.classifier import (
    ZERO_SCORE,
    Classifier,
    Region,
    ball_scores,
    classifier_of,
    row_scores,
)
from qpforms.results.row_results import RowResults, RowSets

REGIONS: dict[str, Region] = {
    "one": "halfspace",
    "zero": "halfspace",
    "targets": "tube",
    "half squares": "ball",
}


class Placing(NamedTuple):
    shift: Array  # the optimal change to a proof's t that is nearest to the candidate's
    interval: tuple[float, float] | None  # of the program's own offset
    doubt: float  # the width of an interval that floats show as one point

    @classmethod
    def of(cls, task: Task, candidate: Candidate, best: Proof) -> "Placing":
        d = task.form.d
        low, high = best.shifts
        t = candidate.x[:, d:]
        shift = np.minimum(np.maximum((t[0] - best.t) + (t[1] - best.x[1, d:]), low), high)
        if not task.form.has_offset:
            return cls(shift, None, 0.0)
        if candidate.rounds_witness:  # then the interval is rounded along with the offset
            ends = (offsets.shown(t)[0] + _mean(end - shift) for end in (low, high))
        else:
            ends = (_mean(best.t + end) for end in (low, high))
        first, last = sorted(float(offset_signs(task.program)[0] * end) + 0.0 for end in ends)
        return cls(shift, (first, last), float((high - low).max()) if first == last else 0.0)


def classifier_at(task: Task, candidate: Candidate, witness: Proof) -> Classifier:
    form, program, x = task.form, task.program, candidate.x
    threshold = 1.0 if program.one_class and form.has_unit_margin else 0.0
    offset = float(offsets.shown(x[:, form.d :])[0]) - threshold
    region = REGIONS[program.margin]
    radius = _radius(candidate, witness) if region == "ball" else None
    return classifier_of(task.data, x[0, : form.d], offset, region, radius)


def _radius(candidate: Candidate, witness: Proof) -> float:
    """√(|w|² − 2ρ). Far from the origin a rounded ρ loses that, and the witness still has it."""
    form = witness.form
    square = 2 * form.objective(candidate.x, slack=0.0)
    if candidate.rounds_witness and form.rows.explicit:
        optimal = 2 * (form.objective(witness.x, slack=0.0) + witness.shifts.central().item())
        square = square if abs(square - optimal) <= DEFAULT_TOL * optimal else optimal
    return max(square, 0.0) ** 0.5


def row_results_of(
    task: Task, classifier: Classifier, shortfalls: Shortfalls, values: RowValues, sets: RowSets
) -> RowResults:
    """Values on the form's rows, laid out over the caller's."""
    data = task.data
    has_slack = task.form.has_slack
    return RowResults(
        scores=frozen(scores_of(task, classifier, shortfalls)),
        alpha=frozen(task.expand(values.alpha)),
        xi=frozen(task.expand(values.xi)) if has_slack else None,
        beta=frozen(task.expand(values.beta)) if has_slack else None,
        sets=sets,
        signs=signs_of(task),
        targets=data.targets,
        is_absent=None if isinstance(data.kept, slice) else data.weights == 0,
        is_doubled=task.program.paired
        or (data.index is not None and len(data.index) < len(data.weights)),
    )


def signs_of(task: Task) -> Array | None:
    return (
        np.repeat([1.0, -1.0], len(task.data.weights)) if task.program.paired else task.data.signs
    )


def scores_of(task: Task, classifier: Classifier, shortfalls: Shortfalls) -> Array:
    """The decision function on the caller's rows; for a paired program, on x_i and then −x_i."""
    form, program, data = task.form, task.program, task.data
    x = shortfalls.x[0]
    if program.labelled and form.has_unit_margin and isinstance(data.kept, slice):
        scores = 1 - shortfalls.r
        scores *= form.sign
        # Near 0 they must agree with `decision_function`, as they decide the prediction.
        if not len(within(scores, 4 * (SCORE_ACCURACY + ZERO_SCORE * form.margin_size(x)))):
            return scores
    return scores_at(task, classifier, x)


def scores_at(task: Task, classifier: Classifier, x: Array) -> Array:
    form, program, data = task.form, task.program, task.data
    if data.kernel is None:
        scores = row_scores(classifier, data.points)
    elif classifier.region == "ball" and form.rows.explicit:
        scores = ball_scores(data.all_rows, classifier)
    else:
        scores, errors = data.all_rows.accurate_scores(x[: form.d], classifier.offset)
        halves = data.all_rows.half_squares()[0][0] if classifier.region == "ball" else 0.0
        scores -= halves
        scores[np.abs(scores) <= 8 * errors + ZERO_SCORE * (abs(classifier.offset) + halves)] = 0.0
    return np.append(scores, 2 * classifier.offset - scores) if program.paired else scores


def _mean(values: Array) -> float:
    return sum(values.tolist()) / len(values)

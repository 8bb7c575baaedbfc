"""A Solution's constraints one by one: their slack, their multipliers and which are active."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qpforms.certificate import uniqueness
from qpforms.form.programs import Program
from qpforms.form.task import Task
from qpforms.numerics.arrays import Array
from qpforms.results.general_results import GeneralResults
from qpforms.results.row_results import ON_MARGIN, VIOLATOR, ZERO_WEIGHT, RowResults

if TYPE_CHECKING:
    import pandas


class Constraint(NamedTuple):
    dual: Any
    slack: Any
    active: Any  # None if it is not known


def of_any_qp(dual: Mapping[str, Any], known: GeneralResults | None) -> dict[str, Constraint]:
    if known is None:
        return {label: Constraint(values, np.nan, None) for label, values in dual.items()}
    return {
        label: Constraint(values, known.slack[label], known.active[label])
        for label, values in dual.items()
    }


def shortfalls(rows: RowResults, level: float) -> Array:
    """`level` is ε in regression, and the margin that two classes ask for."""
    if rows.targets is not None:
        return np.append(rows.targets - rows.scores, rows.scores - rows.targets) - level
    return -rows.scores if rows.signs is None else level - rows.signs * rows.scores


def of_program(program: Program, rows: RowResults, r: Array) -> dict[str, Constraint]:
    cases = rows.sets.cases(len(r), rows.is_absent)
    slack = np.where(cases == ZERO_WEIGHT, 0.0, (0.0 if rows.xi is None else rows.xi) - r)
    is_active = (cases == ON_MARGIN) | (cases == VIOLATOR)
    halves = (np.split(values, program.copies) for values in (rows.alpha, slack, is_active))
    found = dict(zip(program.margin_labels, map(Constraint, *halves), strict=True))
    if rows.xi is not None:
        found["slack"] = Constraint(
            rows.beta, rows.xi, (cases != VIOLATOR) & (cases != ZERO_WEIGHT)
        )
    return found


def table(constraints: Mapping[str, Constraint]) -> "pandas.DataFrame":
    import pandas

    columns: dict[str, list[NDArray]] = {name: [] for name in ("index", "slack", "dual", "active")}
    for dual, slack, active in constraints.values():
        shape = np.shape(dual)
        places = _places(shape)
        for name, values in zip(columns, (places, slack, dual, active), strict=True):
            columns[name].append(
                np.ravel(values) if np.ndim(values) else np.full(shape, values).ravel()
            )
    if len({places.dtype for places in columns["index"]}) > 1:
        columns["index"] = [places.astype(object) for places in columns["index"]]
    labels = np.repeat(np.array(list(constraints), object), [len(each) for each in columns["dual"]])
    joined = {name: np.concatenate(parts or [[]]) for name, parts in columns.items()}
    return pandas.DataFrame({"constraint": labels, **joined})


def _places(shape: tuple[int, ...]) -> NDArray:
    """Positions in a vector, with 0 for a scalar, and tuples in a matrix."""
    size = int(np.prod(shape))
    return np.arange(size) if len(shape) < 2 else np.fromiter(np.ndindex(shape), object, size)


def has_unique_duals(task: Task, rows: RowResults) -> bool | None:
    """For a named program's optimum."""
    form = task.form
    is_tight = np.zeros(len(rows.alpha), dtype=np.bool_)
    is_tight[rows.sets.on_margin] = True
    tight = np.flatnonzero(task.contract(is_tight))
    alpha: Array = task.contract(rows.alpha)[tight]
    is_capped = np.zeros(len(tight)) if rows.beta is None else task.contract(rows.beta)[tight] <= 0
    sides = (alpha <= 0).astype(float) - is_capped
    if form.rows.explicit and np.count_nonzero(sides == 0) > form.d + form.groups:
        return False
    if not form.rows.explicit and len(tight) > uniqueness.MAX_SIDE:
        return None
    if not len(tight):
        return True
    Z = form.rows.block(tight)[0] if form.rows.explicit else form.rows.factor(tight)
    M = np.hstack([Z * form.sign[tight, None], form.incidence(tight)])
    return uniqueness.are_unique(M, sides, np.ones(len(tight), dtype=np.bool_))

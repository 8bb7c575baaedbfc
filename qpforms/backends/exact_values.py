"""An exact answer to any QP, under the Problem's own names."""

from typing import Any

import numpy as np

from qpforms.backends.compiled import Compiled, NamedPart, on_callers_rows
from qpforms.general.criss_cross import Answer
from qpforms.numerics import rationals
from qpforms.numerics.rationals import Rationals
from qpforms.results.exact_answer import Exact


def named(compiled: Compiled, answer: Answer) -> Exact:
    x, z = answer.x, answer.z
    if z is None:
        return Exact()
    if x is None:
        return Exact(infeasibility=_by_name(compiled.constraints, z / abs(z).max()))
    primal, dual = _by_name(compiled.variables, x), _by_name(compiled.constraints, z)
    hinges = rationals.fractions(z[compiled.hinge_rows]) or None
    return Exact(
        objective=int(compiled.sense) * rationals.fraction(answer.objective),
        gap=rationals.fraction(0),
        **{name: primal.get(name) for name in ("w", "b", "rho", "epsilon", "xi")},
        alpha=dual.get("margin") or primal.get("alpha") or hinges,
        pivots=answer.pivots,
        primal=primal,
        dual=dual,
    )


def _by_name(blocks: list[NamedPart], values: Rationals) -> dict[str, Any]:
    padded = np.append(values, rationals.zeros(1))
    return {each.name: _nested(on_callers_rows(each.owner, each.of(padded))) for each in blocks}


def _nested(values: Any) -> Any:
    """A Fraction, or tuples of them."""
    if np.ndim(values):
        return tuple(map(_nested, values))
    return rationals.fraction(values[()] if isinstance(values, np.ndarray) else values)

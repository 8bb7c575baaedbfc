"""The passage between any cvxpy QP and its canonical form."""

import weakref
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.reductions.cvx_attr2constr import CvxAttr2Constr, recover_value_for_leaf
from numpy.typing import NDArray

from qpforms.backends.products import StandIn, without_products
from qpforms.errors import InputError
from qpforms.general import convexity
from qpforms.general.canonical import CanonicalQP, TallProduct
from qpforms.numerics.arrays import Array, Index, Mask, dense, where

# cvxpy keeps its compilation in a tensor with about this many entries at most: one for each entry
# of a variable and of a Parameter. A larger one costs more than compiling again.
MAX_TENSOR = 10_000_000
# A variable that only carries a loss is in this many rows at most.
SLACK_ROWS = 3

_rewritten: "weakref.WeakKeyDictionary[cp.Problem, tuple[cp.Problem, list[StandIn]]]"
_rewritten = weakref.WeakKeyDictionary()


class NamedPart(NamedTuple):
    """A variable's canonical columns or a constraint's rows, in its shape. −1 stands for none."""

    name: str
    places: Index
    owner: Any  # the Variable or the Constraint; for a variable's own bounds, None

    def of(self, padded: NDArray) -> NDArray:
        """Its entries of a canonical vector, which ends in the value for none."""
        return np.asarray(padded[self.places])


class Compiled:
    """A Problem's canonical QP at its Parameters' values, and where its own parts are in that."""

    def __init__(self, problem: cp.Problem) -> None:
        self.problem = problem
        self.sense = 1.0 if isinstance(problem.objective, cp.Minimize) else -1.0
        twin, stand_ins = _rewritten.get(problem) or without_products(problem)
        parameters = sum(parameter.size for parameter in problem.parameters())
        size = parameters and sum(variable.size for variable in twin.variables())
        is_kept = 0 < parameters * size <= MAX_TENSOR and twin.is_dpp()
        if is_kept:
            _rewritten[problem] = twin, stand_ins
        try:
            compiled: Any = twin.get_problem_data(
                cp.CLARABEL, ignore_dpp=bool(parameters) and not is_kept, solver_opts={}
            )
        except (ValueError, cp.SolverError) as error:
            raise InputError(f"problem cannot be compiled: {error}") from error
        data, self._chain, inverse = compiled
        self._layout = data["param_prob"]
        self._renamed = self._chain.compose_var_id_map()

        dims, c, b = data["dims"], data["c"], data["b"]
        if dims.zero + dims.nonneg < len(b):
            raise InputError(
                "problem is not a convex QP: it needs a quadratic or piecewise-linear objective "
                "(write sum_squares(w), not norm(w)**2) and piecewise-linear constraints."
            )
        P = sp.csc_array(data.get("P", (len(c), len(c))))
        products = tuple(
            TallProduct(self._columns(output), X, self._columns(vector))
            for output, X, vector in stand_ins
        )
        constant = float(inverse[-1]["offset"])
        qp = CanonicalQP(P, c, data["A"], b, dims.zero, constant, products)
        is_binding = (b != np.inf) | ~qp.signed  # an infinite bound is no constraint
        qp = qp.take(where(is_binding))
        self._row_of = np.where(is_binding, is_binding.cumsum() - 1, -1)
        sums = [X.sum() for _, X, _ in products]
        if not all(
            np.isfinite(part).all() for part in (P.data, c, qp.A.data, qp.b, constant, sums)
        ):
            raise InputError("problem has NaN or infinity among its constants.")
        self.qp = replace(qp, P=convexity.checked(P))

    def _columns(self, variable: cp.Variable) -> slice:
        start = self._layout.var_id_to_col[self._renamed.get(variable.id, [variable.id])[0]]
        size = variable._reduced_size if variable._has_dim_reducing_attr else variable.size
        return slice(start, start + size)

    @cached_property
    def variables(self) -> list[NamedPart]:
        blocks = []
        for variable in self.problem.variables():
            places = np.arange(0)
            if variable.size:
                columns = self._columns(variable)
                places = np.arange(columns.start, columns.stop)
            if variable._has_dim_reducing_attr:
                spread = recover_value_for_leaf(variable, places + 1.0, project=False)
                places = dense(spread).astype(np.intp) - 1
            blocks.append(
                NamedPart(variable.name(), places.reshape(variable.shape, order="F"), variable)
            )
        return _named_apart(blocks)

    @cached_property
    def _rows_by_id(self) -> dict[int, Index]:
        """Of each canonical constraint, in their order."""
        rows, start = {}, 0
        for constraint in self._layout.constraints:
            rows[constraint.id] = self._row_of[start : start + constraint.size]
            start += constraint.size
        return rows

    @cached_property
    def constraints(self) -> list[NamedPart]:
        """The Problem's own, and then the bounds that its variables were declared with."""
        renamed = self._chain.compose_constr_id_map()
        blocks = []
        for position, each in enumerate(self.problem.constraints):
            rows = self._rows_by_id.get(renamed.get(each.id, each.id), np.full(each.size, -1))
            name = each.label or f"constraint_{position}"
            blocks.append(NamedPart(name, rows.reshape(each.shape, order="F"), each))
        return _named_apart(blocks + self._declared_bounds())

    def _declared_bounds(self) -> list[NamedPart]:
        step = next(each for each in self._chain.reductions if isinstance(each, CvxAttr2Constr))
        copies = set(step._cons_id_map.values())
        if not (step._variables or copies):
            return []
        is_bound = self._mask([rows for key, rows in self._rows_by_id.items() if key not in copies])
        rows, columns, values = self.qp.A_entries.take(is_bound[self.qp.A_entries.rows])
        blocks = []
        for side, is_on_side in ((">= lower", values < 0), ("<= upper", values > 0)):
            row_of = np.full(len(self.qp.c) + 1, -1)
            row_of[columns[is_on_side]] = rows[is_on_side]
            for variable in self.variables:
                if ((places := variable.of(row_of)) >= 0).any():
                    blocks.append(NamedPart(f"{variable.name} {side}", places, None))
        return blocks

    def _mask(self, places: list[Index], size: int | None = None) -> Mask:
        mask = np.zeros((len(self.qp.b) if size is None else size) + 1, dtype=np.bool_)
        for each in places:
            mask[each] = True
        return mask[:-1]

    @cached_property
    def is_own_column(self) -> Mask:
        """Whether it is the caller's, and not one that cvxpy added."""
        return self._mask([block.places for block in self.variables], len(self.qp.c))

    @cached_property
    def is_own_row(self) -> Mask:
        return self._mask([block.places for block in self.constraints])

    @property
    def may_be_slack(self) -> Mask:
        """The columns that cvxpy added, and those of variables that are in only a few rows."""
        qp = self.qp
        is_likely = np.append(np.diff(qp.A.indptr) <= SLACK_ROWS, True)
        # A squared variable with a small coefficient would take up its row's rounding, magnified.
        _, scaled, _ = qp.A_entries.take(np.abs(qp.A_entries.values) != 1)
        is_likely[scaled[np.diff(qp.P.indptr)[scaled] > 0]] = False
        few = [block for block in self.variables if block.of(is_likely).all()]
        return self._mask([block.places for block in few], len(self.qp.c)) | ~self.is_own_column

    @cached_property
    def hinge_rows(self) -> Index:
        """The rows t ≥ r of each cp.pos(r), which cvxpy writes next to a t ≥ 0."""
        qp = self.qp
        is_hidden = np.append(qp.signed & ~self.is_own_row, False)
        if not is_hidden.any():
            return np.arange(0)
        A = sp.csr_array(qp.A)
        is_sign = (np.diff(A.indptr) == 1) & (qp.b == 0)
        blocks = [rows for rows in self._rows_by_id.values() if len(rows) and is_hidden[rows].all()]
        hinges = []
        for k, signs in enumerate(blocks):
            if is_sign[signs].all() and not self.is_own_column[t := A.indices[A.indptr[signs[0]]]]:
                start, stop = qp.A.indptr[t : t + 2]
                floors = qp.A.indices[start:stop][qp.A.data[start:stop] == -1]
                beside = blocks[max(k - 1, 0) : k] + blocks[k + 1 : k + 2]
                hinges += [rows for rows in beside if rows[0] in floors and signs[0] in floors][:1]
        return np.concatenate([np.arange(0), *hinges])

    def store(self, x: Array | None, z: Array | None) -> None:
        """Give the Problem's variables and constraints these canonical values."""
        padded = None if x is None else np.append(x, 0.0)
        for block in self.variables:
            value = None if padded is None else block.of(padded)
            if value is not None and block.owner.attributes["diag"]:
                value = sp.diags_array(value.diagonal())
            block.owner.save_value(value)
        padded = None if z is None else np.append(z, 0.0)
        for block in self.constraints:
            if block.owner is not None:
                value = None if padded is None else block.of(padded)[()]
                block.owner.dual_variables[0].save_value(value)

    def held_primal(self) -> Array | None:
        """The Problem's x, if it has one, with NaN for the variables that cvxpy added."""
        x = np.full(len(self.qp.c) + 1, np.nan)
        for _, places, variable in self.variables:
            if variable.value is None or not np.isfinite(value := dense(variable.value)).all():
                return None
            x[places] = value
        return x[:-1]

    def held_dual(self) -> Array:
        """The Problem's z, with NaN where it has none, as for the constraints that cvxpy added."""
        z = np.full(len(self.qp.b) + 1, np.nan)
        for _, places, constraint in self.constraints:
            if constraint is not None and constraint.dual_value is not None:
                z[places] = np.reshape(constraint.dual_value, places.shape, order="F")
        return z[:-1]


def on_callers_rows(owner: cp.Variable | cp.Constraint | None, values: NDArray) -> NDArray:
    """Values with zeros for the rows of weight 0, which a factory leaves out of its Problem."""
    is_present = None if owner is None else vars(owner).get("caller_rows")
    if is_present is None:
        return values
    full = np.zeros(len(is_present), dtype=values.dtype)
    full[is_present] = values
    return full


def _named_apart(blocks: list[NamedPart]) -> list[NamedPart]:
    """A repeated name gets its position as a suffix."""
    named: dict[str, NamedPart] = {}
    for position, block in enumerate(blocks):
        name = f"{block.name}_{position}" if block.name in named else block.name
        named[name] = block._replace(name=name)
    return list(named.values())

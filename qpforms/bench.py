"""Where a check solves its two sides: on rows in memory or in blocks, by any solver."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from qpforms import dispatch, sources
from qpforms.blocks import outcome as in_blocks
from qpforms.blocks.dataset import Dataset
from qpforms.core import inputs
from qpforms.core.arrays import Array
from qpforms.core.certificate import Proof
from qpforms.core.data import require_factorable
from qpforms.core.rows import Rows
from qpforms.core.task import TABLE, Data, Task
from qpforms.engine import OWN_SOLVERS, Settings
from qpforms.errors import InputError
from qpforms.outcome import Outcome
from qpforms.solution import Solution

if TYPE_CHECKING:
    from qpforms.exact.checks import Prover


@dataclass(frozen=True, eq=False)
class Side:
    """One solved program."""

    outcome: Outcome
    solution: Solution

    @property
    def x(self) -> Array:
        candidate = self.outcome.candidate
        return candidate.x if candidate else np.full(self.outcome.task.form.rows.d + 1, np.nan)

    @property
    def w_error(self) -> float:
        return np.inf if self.solution.w_error is None else self.solution.w_error

    @property
    def witness(self) -> Proof:
        assert isinstance(self.outcome.evidence, Proof)
        return self.outcome.evidence

    def objective_at(self, w: Array, t: float) -> float:
        return self.outcome.objective_at(np.append(w, t))


@dataclass(frozen=True, eq=False)
class Bench:
    """The data and the solver that both sides of a check share."""

    data: Data
    settings: Settings

    @classmethod
    def of(cls, X: Any, weights: Any, kernel: Any, solver: str, exact: bool = False) -> "Bench":
        settings = Settings(solver)
        is_plain = kernel is None and not exact and settings.solver in ("auto", "native")
        if is_plain and sources.is_blocked(X):
            dataset = Dataset.read(sources.open_source(X, None, weights), labelled=False)
            return _BlockBench(dataset.sample, settings, dataset)
        if inputs.is_dask(X):
            raise InputError(
                "X is a Dask collection, but a kernel, a named solver and exact=True need all rows "
                "in memory. Leave those out, or pass X.compute()."
            )
        if exact:
            from qpforms.exact.space import require_supported

            require_supported(kernel)  # before a Gram matrix is formed
        if callable(kernel) and settings.solver not in OWN_SOLVERS:  # likewise
            rows, _ = inputs.read_rows(X, copy=False)
            require_factorable(int(np.count_nonzero(inputs.read_weights(weights, rows.n))))
        return cls(Data.read(X, None, weights, labelled=False, kernel=kernel), settings)

    @property
    def total_weight(self) -> float:
        return float(self.data.weights.sum())

    def paired(self) -> "Bench":
        return replace(self, data=self.data.paired())

    def cases(self, job: Callable[[Rows], Any]) -> Any:
        return job(self.data.all_rows)

    def prover(self) -> "Prover":
        from qpforms.exact.checks import Prover  # only exact checks pay for loading FLINT

        return Prover.of(self.data, self.settings)

    def solve(self, program: str, value: float) -> Side:
        outcome = dispatch.run(Task(TABLE[program], self.data, value), self.settings)
        return Side(outcome, outcome.solution(self.settings.tol))


@dataclass(frozen=True, eq=False)
class _BlockBench(Bench):
    """Rows in blocks. `data` is a sample of them, with the extent of all."""

    dataset: Dataset

    @property
    def total_weight(self) -> float:
        return float(self.dataset.total[0])

    def paired(self) -> Bench:
        return replace(self, dataset=self.dataset.paired())

    def cases(self, job: Callable[[Rows], Any]) -> Any:
        return sources.map_rows(self.dataset.source, job, "<U4")

    def solve(self, program: str, value: float) -> Side:
        outcome = in_blocks.run(self.dataset, TABLE[program], value, self.settings)
        return Side(outcome, outcome.solution(self.settings.tol))

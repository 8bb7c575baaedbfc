"""Judge a point over all blocks, and leave the per-row results with them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from qpforms import outcome
from qpforms.blocks import results, solver
from qpforms.blocks.block import Multipliers, Statement
from qpforms.blocks.dataset import Dataset
from qpforms.blocks.operator import Operator
from qpforms.blocks.results import SETS, View
from qpforms.blocks.solution import BlockSolution
from qpforms.core import certificate, kkt, precise, rounding
from qpforms.core.arrays import Array, Index
from qpforms.core.certificate import Overlap, Proof
from qpforms.core.task import Program
from qpforms.engine import Settings
from qpforms.outcome import Candidate, Outcome
from qpforms.solution import Solution, Status
from qpforms.sources.base import Column

TABLE_COLUMNS = ("sign", "scores", "xi", "alpha", "beta", "case")


def run(dataset: Dataset, program: Program, value: float, settings: Settings) -> "BlockOutcome":
    rows = Operator(dataset, Statement.of(dataset, program, value))
    with settings.clock() as clock:
        found = solver.solve(rows, clock)
    witness, candidate = found.witness, None
    if isinstance(witness, Proof):
        x = rounding.to_floats(witness) if found.is_final else witness.x[0]
        candidate = Candidate(x, rounds_witness=found.is_final)
    ran = "native", clock.iterations, clock.seconds, clock.expired
    return BlockOutcome(
        rows.sample, candidate, witness, *ran, rows=rows, multipliers=found.multipliers
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockOutcome(Outcome):
    """Its task is on the sample, and serves for constants and norms. Its methods cover all rows."""

    rows: Operator
    multipliers: Multipliers

    def solution(self, tol: float) -> Solution:
        task, witness, common = self.task, self.witness, self._common()
        source = self.rows.dataset.source
        common |= dict.fromkeys(("data", "index", "signs", "weights"))  # those are the sample's
        if isinstance(witness, Overlap):
            job = partial(results.overlap, self.rows.statement, self.rows.halves, self.multipliers)
            weights = source.collect(job, {"weights": self._per_row()})["weights"]
            weights = source.by_position(weights)
            return BlockSolution(
                status=Status.INFEASIBLE, objective=np.inf, infeasibility=weights, **common
            )
        assert self.candidate is not None
        x, (shift, interval) = self.candidate.x, outcome.place_offset(task, self.candidate, witness)
        view = self._view(x, shift)
        proof, kkt_sums, sizes = self._judge(view)
        classifier = outcome.classifier_at(task, x)

        columns = {name: self._per_row() for name in ("scores", "xi", "alpha", "beta")}
        columns |= {name: Column(np.intp, sizes[k]) for k, name in enumerate(SETS)}
        columns["case"] = self._per_row(np.int8)
        if task.program.paired or task.data.signs is not None:
            columns["sign"] = self._per_row(np.int8)
        if not task.program.paired:
            columns |= {"by_class": Column(np.intp, sizes[3]), "signed": Column(float, sizes[3])}
        job = partial(results.per_row, self.rows.statement, view, classifier, source.n)
        collected = source.collect(job, columns)
        values = {name: source.by_position(array) for name, array in collected.items()}
        size = len(values["alpha"]) // task.copies
        alphas = [values["alpha"][k * size : (k + 1) * size] for k in range(task.copies)]
        v = witness.form.kappa * witness.dual.moment[0, :-1]
        return BlockSolution(
            w_error=outcome.w_error(x, proof, witness),
            kkt=kkt.conclude(witness.form, x, v, kkt_sums),
            offset_interval=interval,
            degenerate=outcome.is_degenerate(task, witness, self.rows.dataset.mean),
            classifier=classifier,
            per_row=values,
            columns={name: collected[name] for name in TABLE_COLUMNS if name in collected},
            lazy_index=source.index,
            halves=self.rows.halves,
            class_support=sizes[3].sum(axis=1),
            **{name: values[name] for name in ("scores", *SETS)},
            **outcome.by_name(task, x, values["xi"], alphas, values["beta"]),
            **self._judgement(proof, tol),
            **common,
        )

    def proof_of(self, candidate: Candidate) -> Proof:
        return self._judge(self._view(candidate.x, 0.0))[0]

    def objective_at(self, x: Array) -> float:
        (slack,) = self.rows.reduce(partial(results.slack_at, precise.as_pair(x)), sum)
        return self._objective(x, slack)

    def _objective(self, x: Array, slack: float) -> float:
        form = self.task.form
        return form.objective(x, np.zeros(form.n)) + slack

    def _view(self, x: Array, shift: float) -> View:
        best = self.witness
        assert isinstance(best, Proof)
        return View(self.multipliers, best.x, best.error, x, shift, self.rows.halves)

    def _judge(self, view: View) -> tuple[Proof, tuple[float, ...], list[Index]]:
        """The proof at the view's point, the KKT sums, and the sizes of each block's row sets."""
        assert isinstance(self.witness, Proof)
        sums, kkt_sums, slack, worst, counts = self.rows.reduce(
            partial(results.totals, view), certificate.merge_sums, kkt.merge_sums, sum, max, _united
        )
        proof = solver.conclude(self.rows, self.witness, precise.as_pair(view.x), sums)
        vars(proof).update(objective=self._objective(view.x, slack), worst=worst)  # of all rows
        sizes = np.zeros((4, 2, len(self.rows.dataset.source.counts)), dtype=np.intp)
        for number, own in counts.items():
            sizes[:, :, number] = own
        return proof, kkt_sums, [*sizes[:3, : view.halves], sizes[3]]

    def _per_row(self, dtype: Any = float) -> Column:
        return Column(dtype, np.tile(self.rows.dataset.source.counts, (self.rows.halves, 1)))


def _united(parts: Any) -> dict[int, Index]:
    return {number: counts for part in parts for number, counts in part.items()}

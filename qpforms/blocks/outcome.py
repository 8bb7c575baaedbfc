"""Judge a point over all blocks, and leave the per-row results with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from qpforms.blocks import per_row, solver
from qpforms.blocks.lazy_rows import BlockRows
from qpforms.blocks.parts import AllMultipliers, BlockProgram
from qpforms.blocks.passes import Passes
from qpforms.blocks.per_row import Judging, SetSizes
from qpforms.blocks.survey import Survey
from qpforms.certificate.kkt import KKTSums
from qpforms.certificate.proof import Overlap, Proof, RowSums
from qpforms.data.sources.base import ResultShape
from qpforms.engine import Settings
from qpforms.form.programs import Program
from qpforms.numerics import precise
from qpforms.numerics.arrays import Array, DoubleDouble, Index
from qpforms.results.candidate import Candidate
from qpforms.results.classifier import Classifier
from qpforms.results.outcome import Evaluation, Outcome, Run
from qpforms.results.placing import Placing, signs_of
from qpforms.results.row_results import RowSets, SupportByClass
from qpforms.results.solution import read_only


def run(survey: Survey, program: Program, value: float, settings: Settings) -> "BlockOutcome":
    rows = Passes(survey, BlockProgram.of(survey, program, value))
    with settings.clock() as clock:
        found = solver.solve(rows, clock)
    witness = found.witness
    candidate = None
    if isinstance(witness, Proof) and found.is_final:
        candidate = Candidate.rounding(rows.sample, witness)
    elif isinstance(witness, Proof):
        candidate = Candidate(precise.widen(witness.x[0]))
    ran = Run.of("native", clock, found.route)
    return BlockOutcome(rows.sample, witness, candidate, ran, rows, found.multipliers)


@dataclass(frozen=True, eq=False)
class BlockOutcome(Outcome):
    """Its task is on the sample, and serves for constants and norms. Its methods cover all rows."""

    rows: Passes
    multipliers: AllMultipliers

    def proof_of(self, candidate: Candidate) -> Proof:
        return self._totals(self._judging(candidate, Placing(np.zeros(1), None, 0.0)))[0]

    def objective_at(self, x: DoubleDouble) -> float:
        (slack,) = self.rows.reduce(partial(per_row.slack_at, x), sum)
        return self.task.form.objective(x, slack)

    def _proofs(self, candidate: Candidate, witness: Proof) -> tuple[None, Proof]:
        return None, witness  # the candidate's own costs a pass, which `_evaluate` shares

    def _evaluate(
        self,
        candidate: Candidate,
        own: Proof | None,
        best: Proof,
        placing: Placing,
        classifier: Classifier,
    ) -> Evaluation:
        judging = self._judging(candidate, placing)
        proof, sums, sizes = self._totals(judging)
        source = self.rows.survey.source
        form = best.form

        shapes = {name: self._per_row() for name in ("scores", "alpha")}
        if form.has_slack:
            shapes |= {name: self._per_row() for name in ("xi", "beta")}
        shapes["case"] = self._per_row(np.int8)
        if signs_of(self.task) is not None:
            shapes["signs"] = self._per_row(np.int8)
        in_table = list(shapes)
        shapes |= {name: ResultShape(np.intp, sizes[name]) for name in RowSets._fields}
        if not self.task.program.paired:
            shapes["by_class"] = ResultShape(np.intp, sizes["by_class"])
            shapes["signed"] = ResultShape(float, sizes["by_class"])

        job = partial(per_row.own_rows, self.rows.stated, judging, classifier, source.n)
        collected = source.collect(job, shapes)
        values = read_only({name: source.by_position(each) for name, each in collected.items()})
        rows = BlockRows(
            scores=values["scores"],
            alpha=values["alpha"],
            xi=values.get("xi"),
            beta=values.get("beta"),
            sets=RowSets(*(values[name] for name in RowSets._fields)),
            signs=values.get("signs"),
            targets=None,
            is_absent=None,
            is_doubled=self.rows.halves == 2,
            columns={name: collected[name] for name in in_table},
            lazy_index=source.index,
            by_class=SupportByClass(
                values.get("by_class"), values.get("signed"), sizes["by_class"].sum(axis=1)
            ),
        )
        return Evaluation(proof, sums, form.kappa * best.dual.moment[0, : form.d], rows)

    def _overlap_weights(self, witness: Overlap) -> Array:
        source = self.rows.survey.source
        job = partial(per_row.overlap_weights, self.rows.stated, self.rows.halves, self.multipliers)
        return source.by_position(source.collect(job, {"weights": self._per_row()})["weights"])

    def _mean(self) -> Array:
        return self.rows.survey.mean

    def _callers_data(self) -> None:
        return None  # the sample is not the caller's X

    def _judging(self, candidate: Candidate, placing: Placing) -> Judging:
        best = self.witness
        assert isinstance(best, Proof)
        return Judging(self.multipliers, best.x, best.error, candidate.x, placing, self.rows.halves)

    def _totals(self, judging: Judging) -> tuple[Proof, KKTSums, dict[str, Index]]:
        """The proof, the KKT sums, and each row set's size in each part of each block."""
        assert isinstance(self.witness, Proof)
        sums, kkt_sums, counts = self.rows.reduce(
            partial(per_row.totals, judging), RowSums.merged, KKTSums.merged, _united
        )
        blocks = len(self.rows.survey.source.counts)
        sizes = {name: np.zeros((judging.halves, blocks), np.intp) for name in RowSets._fields}
        sizes["by_class"] = np.zeros((2, blocks), np.intp)
        for number, own in counts.items():
            for name, parts in own._asdict().items():
                sizes[name][:, number] = parts
        return solver.on_all_rows(self.rows, self.witness, judging.x, sums), kkt_sums, sizes

    def _per_row(self, dtype: type = float) -> ResultShape:
        return ResultShape(dtype, np.tile(self.rows.survey.source.counts, (self.rows.halves, 1)))


def _united(parts: Sequence[dict[int, SetSizes]]) -> dict[int, SetSizes]:
    return {number: counts for part in parts for number, counts in part.items()}

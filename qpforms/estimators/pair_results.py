"""The Solutions of all pairs of classes, kept so that they share their support rows.

A row can support a pair with each other class. So a pair keeps only its certificate and a few
numbers for each support row, and its Solution is put together when someone asks for it.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas
import scipy.sparse
from numpy.typing import NDArray

from qpforms.data.frames import Names
from qpforms.data.kernels.functions import Kernel, Polynomial, Precomputed
from qpforms.data.kernels.values import values_for
from qpforms.errors import AccuracyWarning
from qpforms.estimators.classes import Labelled
from qpforms.numerics.arrays import Array, Index, Matrix, dense, where
from qpforms.results import storage, text
from qpforms.results.classifier import Classifier
from qpforms.results.row_results import RowResults
from qpforms.results.solution import NOTHING, Solution, Status, by_label, read_only
from qpforms.results.storage import State

Labels: TypeAlias = tuple[Any, Any]

SHOWN_PAIRS = 10
# Fields that are stored as they are, and as arrays that may be packed.
_PLAIN = ("classes", "shape", "columns", "kernel", "certificates", "index")
_PACKED = ("starts", "places", "support", "counts")


@dataclass(frozen=True, eq=False)
class PairResults:
    """An *entry* is one support row of one pair. The entries are listed pair after pair."""

    classes: NDArray
    shape: tuple[int, int]  # of X
    columns: Names
    kernel: Kernel | None
    certificates: tuple[Solution, ...]  # each pair's Solution, less all that is kept below
    w: Matrix | None  # without a kernel: a row for each pair, sparse if X is
    entries: RowResults
    starts: Index  # each pair's first entry, and then the number of all
    places: Index  # each entry's place among the support rows
    support: Index  # their positions in X, class after class
    counts: Index  # of the support rows in each class
    index: pandas.Index | None  # their names, if X has an index
    points: Matrix | None  # with a kernel: the support rows, as `values_for` takes them

    @classmethod
    def gather(
        cls, labelled: Labelled, kernel: Kernel | None, solved: Iterable[tuple[Index, Solution]]
    ) -> PairResults:
        """From each pair's positions in X, and its Solution on those rows."""
        data = labelled.data
        parts = [_Part.of(*each, is_sparse=data.points.is_sparse) for each in solved]
        positions = np.concatenate([part.positions for part in parts])
        by_class = labelled.codes[positions] * data.points.n + positions
        distinct, places = np.unique(by_class, return_inverse=True)
        codes, support = np.divmod(distinct, data.points.n)
        stack: Any = scipy.sparse.vstack if data.points.is_sparse else np.vstack
        return cls(
            classes=labelled.classes,
            shape=(data.points.n, data.points.d),
            columns=data.columns,
            kernel=kernel,
            certificates=tuple(part.certificate for part in parts),
            w=stack([part.w for part in parts]) if kernel is None else None,
            entries=RowResults.joined([part.entries for part in parts]),
            starts=np.cumsum([0, *(len(part.positions) for part in parts)]),
            places=places,
            support=support,
            counts=np.bincount(codes, minlength=len(labelled.classes)),
            index=None if data.index is None else data.index[support],
            points=_support_points(data.points.X, support, kernel),
        )

    @cached_property
    def numbers(self) -> dict[Labels, int]:
        """Each pair's number, by its labels."""
        pairs = combinations(self.classes.tolist(), 2)
        return {labels: number for number, labels in enumerate(pairs)}

    @cached_property
    def codes(self) -> tuple[Index, ...]:
        """The first class of each pair, and the second."""
        return np.triu_indices(len(self.classes), 1)

    @cached_property
    def offsets(self) -> Array:
        return np.array([certificate.b or 0.0 for certificate in self.certificates])

    @cached_property
    def signed_alpha(self) -> Array:
        """y·α for each entry."""
        assert self.entries.signs is not None
        return self.entries.signs * self.entries.alpha

    def dual_coef(self, scales: Array) -> Array:
        """y·α times its pair's scale, in LIBSVM's layout.

        A support row has a column, which holds a number for each other class, in their order.
        """
        numbers = np.repeat(np.arange(len(scales)), np.diff(self.starts))
        first, second = self.codes
        other_class = np.where(self.signed_alpha > 0, first[numbers], second[numbers] - 1)
        coef = np.zeros((len(self.classes) - 1, len(self.support)))
        coef[other_class, self.places] = scales[numbers] * self.signed_alpha
        return coef

    def classifier(self, number: int) -> Classifier:
        if (kept := self.certificates[number].classifier) is not None:
            return kept
        if self.w is not None:
            w = dense(self.w[[number]])[0]
            table = None
        else:
            assert self.points is not None
            span = self._span(number)
            w = self.signed_alpha[span]
            table = values_for(self.kernel, self.points[self.places[span]])
        offset = float(self.offsets[number])
        classes = self.classes[[codes[number] for codes in self.codes]]
        return Classifier(w, offset, classes, self.shape[1], self.columns, self.kernel, table=table)

    def solution(self, number: int) -> Solution:
        """A pair's Solution, whose rows are its support rows, named as in X."""
        certificate = self.certificates[number]
        assert certificate.program is not None
        classifier = self.classifier(number)
        span = self._span(number)
        rows = self.entries.take(span)
        variables = {"w": classifier.w} if self.kernel is None else {}
        slacks, multipliers = by_label(certificate.program, rows.xi, rows.alpha, rows.beta)
        places = self.places[span]
        return replace(
            certificate,
            primal=read_only({**variables, **certificate.primal, **slacks}),
            dual=read_only(multipliers),
            classifier=classifier,
            index=row_index(self.support[places]) if self.index is None else self.index[places],
            rows=rows,
        )

    def warm_start(self, number: int, positions: Index) -> Solution:
        """A pair's Solution, with its α spread over some rows of X. It serves only as a start."""
        solution = self.solution(number)
        assert solution.rows is not None
        alpha = np.zeros(self.shape[0])
        alpha[self.support[self.places[self._span(number)]]] = solution.rows.alpha
        return replace(solution, rows=replace(solution.rows, alpha=alpha[positions]))

    def stored(self) -> State:
        return {
            **{name: getattr(self, name) for name in _PLAIN},
            **{name: storage.pack(getattr(self, name)) for name in _PACKED},
            "w": storage.pack_matrix(self.w),
            "points": storage.pack_matrix(self.points),
            "entries": self.entries.stored(),
        }

    @classmethod
    def restored(cls, stored: State) -> PairResults:
        entries = RowResults.restored(stored["entries"])
        assert entries is not None
        return cls(
            **{name: stored[name] for name in _PLAIN},
            **{name: storage.unpack(stored[name]) for name in _PACKED},
            w=storage.unpack_matrix(stored["w"]),
            points=storage.unpack_matrix(stored["points"]),
            entries=entries,
        )

    def _span(self, number: int) -> Index:
        return np.arange(self.starts[number], self.starts[number + 1])


class PairSolutions(Mapping[Labels, Solution]):
    """Each pair of classes' Solution, by the two labels in their order."""

    def __init__(self, results: PairResults) -> None:
        self._results = results

    def __getitem__(self, labels: Labels) -> Solution:
        return self._results.solution(self._results.numbers[labels])

    def __iter__(self) -> Iterator[Labels]:
        return iter(self._results.numbers)

    def __len__(self) -> int:
        return len(self._results.numbers)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)  # as a stored file names no private class

    def __repr__(self) -> str:
        results = self._results
        lines = [("classes", "status", "objective", "gap", "support rows")]
        for labels, number in list(results.numbers.items())[:SHOWN_PAIRS]:
            found = results.certificates[number]
            count = results.starts[number + 1] - results.starts[number]
            numbers = f"{found.objective:.10g}", f"{found.gap:.1e}", f"{count:,}"
            lines.append((repr(labels), str(found.status), *numbers))
        more = f"\n  and {len(self) - SHOWN_PAIRS:,} more" if len(self) > SHOWN_PAIRS else ""
        return f"Solutions of {len(self):,} pairs of classes\n{text.table(lines, '  ')}{more}"


def row_index(positions: Index) -> pandas.Index:
    """The names of some rows of an X that has no index."""
    return pandas.Index(positions, name="row")


def warn_unless_all_certified(solutions: Mapping[Any, Solution]) -> None:
    """One warning for them all, which describes the worst."""
    unproven = {key: each for key, each in solutions.items() if each.status != Status.OPTIMAL}
    if not unproven:
        return
    key, worst = max(unproven.items(), key=lambda item: item[1].gap or 0.0)
    warnings.warn(
        f"{len(unproven):,} of {len(solutions):,} programs are not proven optimal. The worst is "
        f"that of {key!r}, by {worst.solver}: status {worst.status!r}; the proven gap is "
        f"{worst.gap:.1e}. {worst.advice or ''}".strip(),
        AccuracyWarning,
        stacklevel=3,
    )


class _Part(NamedTuple):
    """What is kept of one pair's Solution."""

    certificate: Solution
    entries: RowResults
    positions: Index
    w: Matrix | None

    @classmethod
    def of(cls, positions: Index, solution: Solution, *, is_sparse: bool) -> _Part:
        assert solution.rows is not None and solution.classifier is not None
        support = where(solution.rows.alpha > 0)
        primal = {name: value for name, value in solution.primal.items() if name != "xi"}
        w = None
        if solution.kernel is None:
            w = primal.pop("w")[None]
            w = scipy.sparse.csr_array(w) if is_sparse else w
        # Weights on written-out monomials keep digits that a sum over the support rows would lose.
        has_monomials = isinstance(solution.kernel, Polynomial) and solution.classifier.phi
        certificate = replace(
            solution,
            primal=read_only(primal),
            dual=NOTHING,
            classifier=solution.classifier if has_monomials else None,
            rows=None,
        )
        return cls(certificate, solution.rows.take(support), positions[support], w)


def _support_points(X: Matrix, support: Index, kernel: Kernel | None) -> Matrix | None:
    if kernel is None:
        return None
    return support[:, None].astype(np.float64) if isinstance(kernel, Precomputed) else X[support]

"""What a Solution says about each row, and the table of that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qpforms.form.task import Task
from qpforms.numerics.arrays import Array, Index, Mask, frozen, where
from qpforms.results import storage, text
from qpforms.results.storage import State

if TYPE_CHECKING:
    import pandas

CASES = ("outside", "on margin", "violator", "zero weight")
TUBE_CASES = ("in tube", *CASES[1:])
IN_BALL = "in ball"  # for "outside" the margin, which in `svdd` would mislead
OUTSIDE, ON_MARGIN, VIOLATOR, ZERO_WEIGHT = range(len(CASES))
_TWO_CLASS_ARRAYS = ("scores", "alpha", "xi", "beta", "signs")


class RowSets(NamedTuple):
    """Positions among a program's rows."""

    support: Index
    on_margin: Index
    violators: Index

    @classmethod
    def of(cls, task: Task, alpha: Array, inside: Mask, outside: Mask) -> "RowSets":
        """From the form's rows that are proven inside and outside the margin."""
        masks = (alpha > 0) & ~outside, ~(inside | outside), inside
        return cls(*(frozen(where(task.expand(mask))) for mask in masks))

    def cases(self, size: int, is_absent: Mask | None) -> NDArray[np.int8]:
        """Each row's place in CASES."""
        case = np.full(size, OUTSIDE, dtype=np.int8)
        case[self.on_margin] = ON_MARGIN
        case[self.violators] = VIOLATOR
        if is_absent is not None:
            case[np.resize(is_absent, size)] = ZERO_WEIGHT
        return case


class SupportByClass(NamedTuple):
    """The support rows as scikit-learn lists them: those labelled −1, and then the others."""

    rows: Any
    signed_alpha: Any
    counts: Index


@dataclass(frozen=True, eq=False)
class RowResults:
    """Arrays over the caller's rows, twice over if the program has each row twice."""

    scores: Array
    alpha: Array
    xi: Array | None  # None without slack, as is β
    beta: Array | None
    sets: RowSets
    signs: Array | None  # the labels, as ±1
    targets: Array | None  # of a regression, whose scores cover each row once
    is_absent: Mask | None  # for each row of X, if any has weight 0
    is_doubled: bool  # whether the second half mirrors the first

    is_lazy: ClassVar[bool] = False  # whether reading a value costs a pass over the data

    def take(self, rows: Index) -> "RowResults":
        """Those of some rows, in a program of two classes whose rows all have weight."""
        arrays = {name: _taken(getattr(self, name), rows) for name in _TWO_CLASS_ARRAYS}
        sets = RowSets(*(frozen(where(_is_among(rows, members))) for members in self.sets))
        return RowResults(**arrays, sets=sets, targets=None, is_absent=None, is_doubled=False)

    @staticmethod
    def joined(parts: Sequence["RowResults"]) -> "RowResults":
        """Those of several such programs, end to end."""
        arrays = {
            name: _joined([getattr(part, name) for part in parts]) for name in _TWO_CLASS_ARRAYS
        }
        starts = accumulate((len(part.scores) for part in parts[:-1]), initial=0)
        shifted = [
            [members + start for members in part.sets]
            for part, start in zip(parts, starts, strict=True)
        ]
        sets = RowSets(*map(_joined, zip(*shifted, strict=True)))
        return RowResults(**arrays, sets=sets, targets=None, is_absent=None, is_doubled=False)

    def support_by_class(self) -> SupportByClass:
        support = self.sets.support
        if self.targets is not None:
            above, below = self.alpha.reshape(2, -1)
            support = np.unique(support % len(above))
            return SupportByClass(support, (above - below)[support], np.array([0, len(support)]))
        is_negative = (
            np.zeros(len(support), bool) if self.signs is None else self.signs[support] < 0
        )
        negative = support[is_negative]
        positive = support[~is_negative]
        signed = np.concatenate([-self.alpha[negative], self.alpha[positive]])
        counts = np.array([len(negative), len(positive)])
        return SupportByClass(np.concatenate([negative, positive]), signed, counts)

    def to_frame(self, classes: NDArray, index: "pandas.Index | None", predicts: bool) -> Any:
        import pandas

        size = len(self.scores)
        if self.targets is not None:
            index = pandas.RangeIndex(size, name="row") if index is None else index
            return self._regression_table(self.targets, index)
        values = {"scores": self.scores, "xi": self.xi, "alpha": self.alpha, "beta": self.beta}
        columns = table_columns(values | {"signs": self.signs}, classes, predicts)
        if self.is_doubled:
            index, columns["mirrors"] = doubled_index(size // 2, index)
        elif index is None:
            index = pandas.RangeIndex(size, name="row")
        return table(columns, self.sets.cases(size, self.is_absent), index)

    def _regression_table(self, targets: Array, index: "pandas.Index") -> "pandas.DataFrame":
        assert self.xi is not None
        above, below = self.alpha.reshape(2, -1)
        columns = {
            "target": targets,
            "prediction": self.scores,
            "residual": targets - self.scores,
            "xi": self.xi.reshape(2, -1).sum(axis=0),
            "alpha_above": above,
            "alpha_below": below,
        }
        cases = self.sets.cases(len(self.alpha), self.is_absent).reshape(2, -1).max(axis=0)
        return table(columns, cases, index, TUBE_CASES)

    def stored(self) -> State:
        return {
            "scores": self.scores,
            "alpha": storage.pack(self.alpha),
            "xi": storage.pack(self.xi, _slack_guess(self.scores, self.signs, self.targets)),
            "targets": self.targets,
            "beta": storage.pack(self.beta),
            **{name: storage.pack(rows) for name, rows in self.sets._asdict().items()},
            "is_positive": None if self.signs is None else storage.pack(self.signs > 0),
            "is_absent": storage.pack(self.is_absent),
            "is_doubled": self.is_doubled,
        }

    @staticmethod
    def restored(stored: State) -> "RowResults | None":
        """None if they were lazy, and their graph no longer opens."""
        if "graph" in stored:
            return storage.unpack_graph(stored)
        is_positive = storage.unpack(stored["is_positive"])
        signs = None if is_positive is None else np.where(is_positive, 1.0, -1.0)
        scores = frozen(stored["scores"])
        xi = storage.unpack(stored["xi"], _slack_guess(scores, signs, stored["targets"]))
        beta = storage.unpack(stored["beta"])
        return RowResults(
            scores,
            frozen(storage.unpack(stored["alpha"])),
            None if xi is None else frozen(xi),
            None if beta is None else frozen(beta),
            RowSets(*(frozen(storage.unpack(stored[name])) for name in RowSets._fields)),
            signs,
            stored["targets"],
            storage.unpack(stored["is_absent"]),
            stored["is_doubled"],
        )


def row_names(rows: Index, index: "pandas.Index | None", of: RowResults | None) -> list[str]:
    """What to call some rows: their positions, or their labels in X's index."""
    if of is not None and of.targets is not None:
        halves, places = np.divmod(rows, len(of.targets))
        named = zip(row_names(places, index, None), halves, strict=True)
        return [f"{name} ({'below' if half else 'above'})" for name, half in named]
    if index is None:
        return list(map(str, rows))
    labels = map(text.clip, index[rows % len(index)].tolist())
    marks = ("" if row < len(index) else " (mirrored)" for row in rows)
    return [label + mark for label, mark in zip(labels, marks, strict=True)]


def table_columns(values: Mapping[str, Any], classes: NDArray, predicts: bool) -> dict[str, Any]:
    """The columns of `to_frame` that a program has, in their order."""
    signs = values.get("signs")
    scores = values["scores"]
    columns = {
        "label": None if signs is None else classes[(signs > 0).astype(np.intp)],
        "prediction": classes[(scores >= 0).astype(np.intp)] if predicts else None,
        "score": scores,
        **{name: values.get(name) for name in ("xi", "alpha", "beta")},
    }
    return {name: column for name, column in columns.items() if column is not None}


def doubled_index(
    n: int, index: "pandas.Index | None", first: int = 0
) -> tuple["pandas.Index", Any]:
    """The index of 2n paired rows, and the name of the row that each one mirrors."""
    import pandas

    names = pandas.RangeIndex(first, first + n) if index is None else index.to_flat_index()
    # pandas' own integers can be missing, where NumPy's would turn into floats.
    mirrored = pandas.array(names, dtype="Int64") if names.dtype.kind == "i" else names.array
    both = pandas.RangeIndex(2 * n, name="row") if index is None else index.append(index)
    return both, mirrored.take(np.append(np.full(n, -1), np.arange(n)), allow_fill=True)


def table(
    columns: dict[str, Any], case: NDArray, index: "pandas.Index", names: tuple[str, ...] = CASES
) -> "pandas.DataFrame":
    import pandas

    cases = pandas.Categorical.from_codes(case, pandas.Index(names))
    return pandas.DataFrame(columns | {"case": cases}, index)


def _taken(values: Array | None, rows: Index) -> Any:
    return None if values is None else frozen(values[rows])


def _joined(parts: Sequence[Any]) -> Any:
    return None if parts[0] is None else frozen(np.concatenate(parts))


def _is_among(rows: Index, members: Index) -> Mask:
    """For rising members. Unlike `numpy.isin`, this is quick for a few rows among very many."""
    return members.searchsorted(rows, "right") > members.searchsorted(rows, "left")


def _slack_guess(scores: Array, signs: Array | None, targets: Array | None) -> Array | None:
    """ξ, but for rounding. Stored files depend on these very operations."""
    if targets is not None:
        return None
    return np.maximum(-scores if signs is None else 1 - signs * scores, 0.0) + 0.0

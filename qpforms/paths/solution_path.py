"""A solution path: where its active set changes, and the Solution at any value."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from qpforms.certificate.proof import DEFAULT_TOL
from qpforms.data import frames, inputs
from qpforms.data.data import Data
from qpforms.data.kernels.kernel_rows import KernelRows
from qpforms.data.kernels.matrix import ENOUGH_ACCURACY, Budget
from qpforms.data.types import TableLike
from qpforms.errors import InputError
from qpforms.form.form import Form, Point
from qpforms.form.merging import Copies
from qpforms.form.programs import TABLE, Program
from qpforms.form.task import Task
from qpforms.naming import public
from qpforms.numerics.arrays import Array, frozen
from qpforms.numerics.clock import Clock
from qpforms.paths import pieces
from qpforms.paths.changes import SAME_VALUE, Changes, Event
from qpforms.paths.walk import CAPPED, FREE
from qpforms.results import storage, text
from qpforms.results.outcome import Outcome, Run
from qpforms.results.row_results import CASES
from qpforms.results.solution import Solution, warn_unless_certified
from qpforms.results.storage import State

if TYPE_CHECKING:
    import pandas


# A path without an end is shown this factor beyond its first and last breakpoints.
GRID_MARGIN = 4


@public
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Path:
    """The solutions of a program for every C, or ν, in a range. It is immutable, and pickles.

    Attributes
    ----------
    program : Program
        The named program.
    low, high : float
        The range that is covered.
    drift : float
        The largest correction that a proof along the way made to a margin.
    seconds : float
        The time that tracing took.
    data
        Internal: the training data.
    """

    program: Program
    data: Data
    low: float
    high: float
    drift: float
    seconds: float

    _copies: Copies
    _changes: Changes
    _threshold: float = 0.0  # in (1), ν₀

    @property
    def breakpoints(self) -> Array:
        """The values at which the path bends, in rising order."""
        is_inside = self.low < self._threshold < self.high - SAME_VALUE
        return frozen(np.union1d(self._net.values, [self._threshold] if is_inside else []))

    @property
    def events(self) -> list[Event]:
        """Which of the caller's rows reach or leave the margin at each breakpoint."""
        task = Task(self.program, self.data, 1.0)
        net = self._net
        members: list[list[int]] = [[] for _ in self._copies.first]
        for row, group in enumerate(task.expand(self._copies.sets, fill=-1).tolist()):
            if group >= 0:
                members[group].append(row)
        columns = (part.tolist() for part in (net.values, net.rows, net.before, net.after))
        return sorted(
            Event(value, row, CASES[before + 1], CASES[after + 1])
            for value, group, before, after in zip(*columns, strict=True)
            for row in members[group]
        )

    def at(self, value: float) -> Solution:
        """The certified Solution at one value, from the equations of its piece.

        Parameters
        ----------
        value : float
            Of C or ν, from `low` to `high`.

        Returns
        -------
        Solution
        """
        return self._solution(self.data.fresh(), value)

    def solutions(self, values: ArrayLike | None = None) -> list[Solution]:
        """The Solutions at several values.

        Parameters
        ----------
        values : array_like, optional
            Of C or ν. By default those of `grid`.

        Returns
        -------
        list of Solution
        """
        return list(self._sweep(values, Budget()))

    def sweep(self, values: ArrayLike | None = None) -> Iterator[Solution]:
        """As `solutions`, one at a time. With a kernel it is quicker, as `w_error` is looser.

        Parameters
        ----------
        values : array_like, optional
            Of C or ν. By default those of `grid`.

        Returns
        -------
        iterator of Solution
        """
        return self._sweep(values, Budget(accuracy=ENOUGH_ACCURACY * DEFAULT_TOL))

    def grid(self, size: int = 100) -> Array:
        """Values that show the path: half are evenly spread, in log C, and half breakpoints.

        Parameters
        ----------
        size : int, default 100
            About how many.

        Returns
        -------
        ndarray
        """
        if not (isinstance(size, int | np.integer) and size >= 4):
            raise InputError(f"size must be a whole number of at least 4, not {size!r}.")
        bends, low, high = self.breakpoints, self.low, self.high
        if self.program.parameter == "nu":
            even = np.linspace(low, high, size // 2)
        else:
            known = [value for value in (low, *bends[:1], *bends[-1:], high) if 0 < value < np.inf]
            known = known or [1.0]
            even = np.geomspace(
                low or known[0] / GRID_MARGIN, min(high, known[-1] * GRID_MARGIN), size // 2
            )
        chosen = np.linspace(0, len(bends) - 1, min(len(bends), size // 2)).round().astype(int)
        return np.union1d(even, bends[chosen])

    def decision_function(self, X: TableLike, values: ArrayLike | None = None) -> Array:
        """The scores of new rows along the path.

        Parameters
        ----------
        X : table, shape (rows, d)
        values : array_like, optional
            Of C or ν. By default those of `grid`.

        Returns
        -------
        ndarray, shape (values, rows)
        """
        return np.array([solution.decision_function(X) for solution in self.sweep(values)])

    def score(
        self, X: TableLike, y: ArrayLike | None = None, values: ArrayLike | None = None
    ) -> "pandas.Series":
        """The share of held-out rows that are predicted as y.

        Parameters
        ----------
        X : table, shape (rows, d)
        y : array_like, shape (rows,), optional
            Without labels in the program it is ±1, and by default +1.
        values : array_like, optional
            Of C or ν. By default those of `grid`.

        Returns
        -------
        pandas.Series
            Indexed by C or ν. It is NaN where w = 0.
        """
        import pandas

        n = inputs.read_rows(X, copy=False)[0].n
        classes = self.data.classes
        if y is None and classes is not None:
            raise InputError("y is missing: this program needs a label for each row of X.")
        frames.require_same_order(frames.index_of(X), y, "y")
        labels = np.ones(n) if y is None else inputs.read_some_labels(y, n)
        known = [-1, 1] if classes is None else classes.tolist()
        if strange := [label for label in labels.tolist() if label not in known]:
            raise InputError(f"y has the label {strange[0]!r}, but the classes are {known}.")
        index = pandas.Index(self._read(values), name=self.program.parameter)
        solutions = self.sweep(index)
        shares = [np.nan if s.degenerate else np.mean(s.predict(X) == labels) for s in solutions]
        return pandas.Series(shares, index, name="accuracy")

    @property
    def title(self) -> str:
        """The program's name and number, with its kernel."""
        return text.title(self.program, self.data.kernel)

    def __repr__(self) -> str:
        bends = self.breakpoints
        lines = [
            (str(self.program.parameter), f"{self.low:.6g} to {self.high:.6g}"),
            ("breakpoints", text.numbers(bends) if len(bends) else "none"),
            ("drift", f"{self.drift:.1e} ({self.seconds:.2g} s)"),
        ]
        return f"Path of {self.title}\n{text.table(lines, indent='  ')}"

    @cached_property
    def _net(self) -> Changes:
        return self._changes.net(self.low, self.high)

    def _read(self, values: ArrayLike | None) -> Array:
        return self.grid() if values is None else inputs.read_numbers(values, "values").ravel()

    def _sweep(self, values: ArrayLike | None, budget: Budget) -> Iterator[Solution]:
        data = self.data.fresh()
        if isinstance(rows := data.all_rows, KernelRows):  # every value needs the same kernel rows
            rows.matrix.keep_rows(budget)
        return (self._solution(data, value) for value in self._read(values))

    def _solution(self, data: Data, value: float) -> Solution:
        name = self.program.parameter
        value = inputs.read_nu(value) if name == "nu" else inputs.read_cost(value)
        if not self.low <= value <= self.high:
            raise InputError(
                f"{name} = {value} is outside the path, which runs from {self.low} to {self.high}."
            )
        task = Task(self.program, data, value)
        clock = Clock()
        proof = pieces.certified(task.form, self._estimate(task), clock)
        solution = Outcome.of_witness(task, proof, Run.of("path", clock)).solution(DEFAULT_TOL)
        warn_unless_certified(solution)
        return solution

    def _estimate(self, task: Task) -> Point:
        form = task.form
        if task.value < self._threshold:  # w = 0, and α is as at ν₀
            gamma = self._estimate(replace(task, value=self._threshold)).gamma[0]
            return Point.of(np.zeros(form.d + 1), gamma * (form.needed / gamma.sum()))
        merged = merged_form(task, self._copies)
        sides = self._changes.sides_at(task.value)
        gamma = np.where(sides == CAPPED, merged.caps, 0.0)
        found = pieces.on_elbow(merged, gamma, np.flatnonzero(sides == FREE))
        if self._copies.are_distinct:
            return found
        weights = np.tile(task.data.weights[task.data.kept], self.program.copies)
        return Point(found.x, self._copies.share(found.gamma, weights))

    def __getstate__(self) -> State:
        return storage.stamped(
            program=self.program.name,
            data=storage.pack_data(self.data),
            low=self.low,
            high=self.high,
            drift=self.drift,
            seconds=self.seconds,
            copies=dict(vars(self._copies)),
            changes=dict(vars(self._changes)),
            threshold=self._threshold,
        )

    def __setstate__(self, state: State) -> None:
        storage.require_known(state)
        self.__init__(
            program=TABLE[state["program"]],
            data=storage.unpack_data(state["data"]),
            low=state["low"],
            high=state["high"],
            drift=state["drift"],
            seconds=state["seconds"],
            _copies=Copies(**state["copies"]),
            _changes=Changes(**state["changes"]),
            _threshold=state["threshold"],
        )


def merged_form(task: Task, copies: Copies) -> Form:
    """The form whose path is traced."""
    if copies.are_distinct:
        return task.form
    merged = copies.merge(task.form)
    if not task.program.paired:
        return merged
    # Equal shares for a point's two rows meet aᵀα = 0 in (4), so its offset drops out.
    return replace(merged, halfspaces=merged.halfspaces._replace(a=np.zeros(merged.n)))

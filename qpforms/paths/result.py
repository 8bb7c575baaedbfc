"""A solution path: where its active set changes, and the Solution at any value."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qpforms import text
from qpforms.core import frames, inputs
from qpforms.core.arrays import Array, frozen
from qpforms.core.form import Point
from qpforms.core.kernels.matrix import Budget
from qpforms.core.kernels.space import KernelRows
from qpforms.core.task import Data, Program, Task
from qpforms.errors import InputError
from qpforms.outcome import Candidate, Outcome, warn_unless_certified
from qpforms.paths import settling
from qpforms.paths.events import SAME_VALUE, Changes, Event
from qpforms.paths.repeats import Repeats
from qpforms.paths.walk import CAPPED, FREE
from qpforms.solution import CASES, Solution
from qpforms.solvers.clock import Clock

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Path:
    """The solutions of a program for every C, or ν, from `low` to `high`; see docs/paths.md."""

    program: Program
    data: Data
    low: float
    high: float
    drift: float  # the most that a proof along the way corrected a margin by
    seconds: float

    _repeats: Repeats
    _changes: Changes
    _threshold: float = 0.0  # in (1), ν₀

    @property
    def breakpoints(self) -> Array:
        """The values at which the path bends, in rising order."""
        threshold = [self._threshold] * (self.low < self._threshold < self.high - SAME_VALUE)
        return frozen(np.union1d(self._net.values, threshold))

    @property
    def events(self) -> list[Event]:
        """Which of the caller's rows reach or leave the margin at each breakpoint."""
        task, net = Task(self.program, self.data, 1.0), self._net
        members: list[list[int]] = [[] for _ in self._repeats.first]
        for row, group in enumerate(task.expand(self._repeats.group, fill=-1).tolist()):
            if group >= 0:
                members[group].append(row)
        columns = (part.tolist() for part in (net.values, net.rows, net.before, net.after))
        return sorted(
            Event(value, row, CASES[before + 1], CASES[after + 1])
            for value, group, before, after in zip(*columns, strict=True)
            for row in members[group]
        )

    def at(self, value: float) -> Solution:
        """The certified Solution at one value, from the equations of its piece."""
        return self._solution(self.data.fresh(), value)

    def solutions(self, values: Any = None) -> list[Solution]:
        """The Solutions at several values, by default those of `grid`."""
        return list(self._sweep(values, Budget()))

    def sweep(self, values: Any = None) -> Iterator[Solution]:
        """As `solutions`, one at a time. With a kernel it is quicker, as `w_error` is looser."""
        return self._sweep(values, Budget(accuracy=settling.TOL / 5))

    def grid(self, size: int = 100) -> Array:
        """About `size` values that show the path: half are evenly spread, and half breakpoints."""
        if not (isinstance(size, int | np.integer) and size >= 4):
            raise InputError(f"size must be a whole number of at least 4, not {size!r}.")
        bends, low, high = self.breakpoints, self.low, self.high
        if self.program.parameter == "nu":
            even = np.linspace(low, high, size // 2)
        else:
            known = [value for value in (low, *bends[:1], *bends[-1:], high) if 0 < value < np.inf]
            known = known or [1.0]
            even = np.geomspace(low or known[0] / 4, min(high, known[-1] * 4), size // 2)
        chosen = np.linspace(0, len(bends) - 1, min(len(bends), size // 2)).round().astype(int)
        return np.union1d(even, bends[chosen])

    def decision_function(self, X: Any, values: Any = None) -> Array:
        """The scores of new rows: a line for each value, and a column for each row of X."""
        return np.array([solution.decision_function(X) for solution in self.sweep(values)])

    def score(self, X: Any, y: Any = None, values: Any = None) -> "pandas.Series":
        """The share of held-out rows that are predicted as y, indexed by C or ν.

        Without labels in the program, y is ±1 and defaults to +1. Where w = 0 the share is NaN.
        """
        import pandas

        n, classes = inputs.read_rows(X, copy=False)[0].n, self.data.classes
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

    def _read(self, values: Any) -> Array:
        return self.grid() if values is None else inputs.read_numbers(values, "values").ravel()

    def _sweep(self, values: Any, budget: Budget) -> Iterator[Solution]:
        data = self.data.fresh()
        if isinstance(rows := data.all_rows, KernelRows):  # every value needs the same kernel rows
            rows.matrix.keep_rows(budget)
        return (self._solution(data, value) for value in self._read(values))

    def _solution(self, data: Data, value: Any) -> Solution:
        name = self.program.parameter
        value = inputs.read_nu(value) if name == "nu" else inputs.read_cost(value)
        if not self.low <= value <= self.high:
            raise InputError(
                f"{name} = {value} is outside the path, which runs from {self.low} to {self.high}."
            )
        task, clock = Task(self.program, data, value), Clock()
        proof = settling.certified(task.form, self._estimate(task), clock)
        candidate = Candidate.rounding(task, proof)
        outcome = Outcome(task, candidate, proof, "path", clock.iterations, clock.seconds)
        warn_unless_certified(solution := outcome.solution(settling.TOL))
        return solution

    def _estimate(self, task: Task) -> Point:
        if task.value < self._threshold:  # w = 0, and α is as at ν₀
            gamma = self._estimate(replace(task, value=self._threshold)).gamma[0]
            mass = -task.form.fixed[0, -1]
            return Point.of(np.zeros(task.form.rows.d + 1), gamma * (mass / gamma.sum()))
        merged, sides = self._repeats.merge(task.form), self._changes.sides_at(task.value)
        gamma, elbow = np.where(sides == CAPPED, merged.caps, 0.0), np.flatnonzero(sides == FREE)
        found = settling.on_elbow(merged, gamma, elbow)
        weights = np.tile(task.data.weights[task.data.kept], task.copies)
        return Point(found.x, self._repeats.share(found.gamma, weights))

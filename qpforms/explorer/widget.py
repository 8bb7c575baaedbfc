"""The explorer's state. The browser edits it, and gets a new scene after each change."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
from numpy.typing import NDArray

from qpforms import engine
from qpforms.checks.propositions import (
    check_proposition_1,
    check_proposition_2,
    check_proposition_3,
)
from qpforms.checks.verdicts import Check, Report
from qpforms.data import frames, inputs
from qpforms.data.data import Data
from qpforms.data.kernels.functions import RBF, Polynomial, Precomputed
from qpforms.errors import InputError
from qpforms.explorer import scene
from qpforms.form.programs import TABLE, find_program
from qpforms.form.task import Task
from qpforms.numerics.arrays import Array, dense
from qpforms.plot.plane import Window
from qpforms.results import text
from qpforms.results.solution import Solution

MAX_ROWS = 2000
SETTINGS = engine.Settings(time_limit=5.0, progress=False)
STATE = ("points", "program", "C", "nu", "kernel")
CHECKS = {check_proposition_1: "nu", check_proposition_2: "C", check_proposition_3: "C"}


class Explorer(anywidget.AnyWidget):
    """See `qpforms.explore`. `solution` is None while the points cannot form the program."""

    _esm = Path(__file__).with_name("view.js")
    _css = Path(__file__).with_name("view.css")

    points: Any = traitlets.Any().tag(sync=True)  # for each row, its coordinates and then ±1
    program: Any = traitlets.Any().tag(sync=True)
    C: Any = traitlets.Any().tag(sync=True)
    nu: Any = traitlets.Any().tag(sync=True)
    kernel: Any = traitlets.Any().tag(
        sync=True,
        to_json=lambda kernel, self: self._kernel_to_json(kernel),
        from_json=lambda state, self: self._kernel_from_json(state),
    )
    _held: Any = traitlets.Bool().tag(sync=True)  # whether the mouse is holding a point or slider
    _setup: Any = traitlets.Dict().tag(sync=True)
    # As text, since ipywidgets would otherwise search every number in it for binary buffers.
    _scene: Any = traitlets.Dict().tag(sync=True, to_json=lambda scene, _: json.dumps(scene))
    _verdicts: Any = traitlets.List().tag(sync=True)

    solution: Solution | None = None

    def __init__(self, X: Any, y: Any, *, program: str, C: float, nu: float, kernel: Any) -> None:
        rows, self._columns = inputs.read_rows(X, copy=False)
        if rows.d > 2:
            raise InputError(
                f"X has {rows.d} columns, but the explorer draws one or two: choose two, or use "
                "qpforms.plot.boundary."
            )
        _require_few(rows.n)
        table = dense(rows.X)
        signs = np.ones(rows.n)
        self._classes = np.array([-1, 1])
        if y is not None:
            frames.require_same_order(frames.index_of(X), y, "y")
            signs, self._classes = inputs.read_labels(y, rows.n)
        spread = float(table.var(axis=0).sum()) or 1.0
        self._width = rows.d
        self._window = Window.around(table)
        self._framed_for = None
        self._kernels: dict[str, Any] = {
            "linear": None,
            "RBF": RBF(1 / spread),
            "polynomial": Polynomial(3, 1 / spread, 1.0),
        }
        points = np.column_stack([table, signs]).tolist()
        super().__init__(points=points, program=program, C=C, nu=nu, kernel=kernel)

        self._setup = {
            "programs": {name: text.title(each) for name, each in TABLE.items() if each.equations},
            "axes": text.axis_names(self._columns, rows.d),
            "labels": [text.clip(label, 16) for label in self._classes],
            # C·|x|² matters for a linear kernel, and C alone for an RBF.
            "decades": {"C": _decades(3, 1.0, 1 / spread), "gamma": _decades(2, 1 / spread)},
        }
        self._checks: dict[Any, Check] = {}
        self._update("points")
        self.observe(lambda change: self._update(change["name"]), STATE)
        self.observe(lambda _: self._send_verdicts(), "_held")

    @property
    def X(self) -> Array:
        """A copy of the present rows."""
        return self._table[:, :-1]

    @property
    def y(self) -> NDArray:
        """Their labels: the caller's two, or ±1."""
        return self._classes[(self._table[:, -1] > 0).astype(np.intp)]

    @property
    def report(self) -> Report | None:
        """The three checks, or None while the points cannot form the programs."""
        try:
            for check, parameter in CHECKS.items():
                if check not in self._checks:
                    self._checks[check] = check(
                        self.X, getattr(self, parameter), kernel=self.kernel
                    )
        except InputError:  # the solve refused these points too, and the scene says why
            return None
        return Report(tuple(self._checks[check] for check in CHECKS))

    @property
    def _table(self) -> Array:
        return np.reshape(self.points, (-1, self._width + 1))

    def __repr__(self) -> str:
        title = self.solution.title if self.solution else self.program
        return f"Explorer of {title}, on {len(self.points)} points (live in a running notebook)"

    def _update(self, changed: str) -> None:
        for check, parameter in CHECKS.items():
            if changed in ("points", "kernel", parameter):
                self._checks.pop(check, None)
        self._solve()
        self._send_verdicts()

    def _solve(self) -> None:
        program = TABLE[self.program]
        X = self.X
        self.solution = refusal = None
        try:
            if not len(X) or (program.labelled and len(set(self._table[:, -1])) < 2):
                needs = "points of both labels" if program.labelled else "a point"
                raise InputError(f"{program.name} needs {needs}: add some with the buttons above.")
            data = Data.read(X, self.y, labelled=program.labelled, kernel=self.kernel)
            value = {"C": self.C, "nu": self.nu, None: np.inf}[program.parameter]
            task = Task(program, replace(data, columns=self._columns), value)
            self.solution = engine.solve(task, SETTINGS)
        except InputError as error:
            refusal = str(error)
        self._frame()
        self._scene = scene.describe(program, self._window, self.solution, refusal)

    def _send_verdicts(self) -> None:
        """The checks are most of the work, so they wait until the mouse lets go."""
        if not self._held:
            checks = () if (report := self.report) is None else report
            self._verdicts = [[check.name, check.verdict, check.reason] for check in checks]

    def _frame(self) -> None:
        """Keep the window still under the mouse: move it only when it no longer fits."""
        program = TABLE[self.program]
        X = self.X
        linear = self.kernel is None
        mirrored = linear and program.paired
        with_origin = linear and not program.labelled
        fits = self._framed_for == (mirrored, with_origin) and self._window.holds(X)
        if len(X) and not fits:
            shown = np.vstack([X, -X]) if mirrored else X
            self._window = Window.around(shown, with_origin=with_origin, pad=0.2)
            self._framed_for = (mirrored, with_origin)

    @traitlets.validate(*STATE)
    def _read(self, proposal: Any) -> Any:
        read = {
            "points": self._read_points,
            "program": lambda name: find_program(name).name,
            "C": inputs.read_cost,
            "nu": inputs.read_nu,
            "kernel": self._read_kernel,
        }
        return read[proposal["trait"].name](proposal["value"])

    def _read_points(self, points: Any) -> list[list[float]]:
        table = inputs.read_numbers(points, "points")
        if not table.size:
            return []
        if table.shape[1:] != (self._width + 1,) or not (np.abs(table[:, -1]) == 1).all():
            raise InputError(f"points must be rows of {self._width} coordinates and then ±1.")
        _require_few(len(table))
        inputs.read_rows(table[:, :-1], copy=False)
        return table.tolist()

    def _read_kernel(self, kernel: Any) -> Any:
        if isinstance(kernel, Precomputed | type) or _kernel_name(kernel) is None:
            raise InputError(
                f"kernel must be None, qp.RBF(...), qp.Polynomial(...) or a callable, so that it "
                f"applies to new points; got {kernel!r:.60}."
            )
        self._kernels[str(_kernel_name(kernel))] = kernel
        return kernel

    def _kernel_to_json(self, kernel: Any) -> dict[str, Any]:
        gamma = kernel.gamma if isinstance(kernel, RBF | Polynomial) else None
        return {"name": _kernel_name(kernel), "gamma": gamma}

    def _kernel_from_json(self, state: dict[str, Any]) -> Any:
        kernel = self._kernels[state["name"]]
        return replace(kernel, gamma=state["gamma"]) if state.get("gamma") else kernel


def _kernel_name(kernel: Any) -> str | None:
    names = {type(None): "linear", RBF: "RBF", Polynomial: "polynomial"}
    return names.get(type(kernel), "custom" if callable(kernel) else None)


def _decades(reach: int, *centres: float) -> list[int]:
    exponents = [round(math.log10(centre)) for centre in centres]
    return [min(exponents) - reach, max(exponents) + reach]


def _require_few(n: int) -> None:
    if n > MAX_ROWS:
        raise InputError(
            f"X has {n:,} rows, but the explorer takes at most {MAX_ROWS:,}: pass a sample, or use "
            "qpforms.plot.boundary."
        )

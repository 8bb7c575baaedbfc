"""The explorer's state. The browser edits it, and gets a new scene after each change."""

import json
import re
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets
from numpy.typing import ArrayLike, NDArray

from qpforms import engine
from qpforms.checks.propositions import check_propositions
from qpforms.checks.verdicts import Report
from qpforms.data import frames, inputs
from qpforms.data.data import Data
from qpforms.data.kernels.functions import RBF, Kernel, Polynomial, Precomputed
from qpforms.data.types import TableLike
from qpforms.errors import InputError
from qpforms.explorer import claims, scene
from qpforms.explorer.framing import Frame
from qpforms.form.programs import TABLE, Program, find_program
from qpforms.form.task import Task
from qpforms.numerics.arrays import Array, dense
from qpforms.results import text
from qpforms.results.solution import Solution

MAX_ROWS = 2000
LABEL_WIDTH = 16  # characters of a label on a button
SETTINGS = engine.Settings(time_limit=5.0, progress=False)
STATE = ("points", "program", "C", "nu", "kernel")
KERNEL_NAMES: dict[type, str] = {type(None): "linear", RBF: "RBF", Polynomial: "polynomial"}
SCRIPTS = ("dom", "panel", "pictures", "controls", "editing", "status", "view")


def _bundle() -> str:
    """anywidget loads one module, so ours are joined and their imports of each other dropped."""
    folder = Path(__file__).with_name("js")
    joined = "\n".join((folder / f"{name}.js").read_text("utf-8") for name in SCRIPTS)
    return re.sub(r"^import .*\n", "", joined, flags=re.MULTILINE)


class Explorer(anywidget.AnyWidget):
    """See `qpforms.explore`. `solution` is None while the points cannot form the program."""

    _esm = _bundle()
    _css = Path(__file__).with_name("view.css")

    points: Any = traitlets.Any().tag(sync=True)  # for each row, its coordinates and then ±1
    program: Any = traitlets.Any().tag(sync=True)
    C: Any = traitlets.Any().tag(sync=True)
    nu: Any = traitlets.Any().tag(sync=True)
    kernel: Any = traitlets.Any().tag(
        sync=True,
        to_json=lambda kernel, _: _kernel_to_json(kernel),
        from_json=lambda state, self: self._kernel_from_json(state),
    )
    _held: Any = traitlets.Bool().tag(sync=True)  # whether the mouse is holding a point or slider
    _setup: Any = traitlets.Dict().tag(sync=True)
    # As text, since ipywidgets would otherwise search every number in it for binary buffers.
    _scene: Any = traitlets.Dict().tag(sync=True, to_json=lambda scene, _: json.dumps(scene))
    _verdicts: Any = traitlets.List().tag(sync=True)
    _judged: Any = traitlets.Int().tag(sync=True)  # the number of the scene that they are about

    solution: Solution | None = None

    def __init__(
        self,
        X: TableLike,
        y: ArrayLike | None,
        *,
        program: str,
        C: float,
        nu: float,
        kernel: Kernel | None,
    ) -> None:
        rows, self._columns = inputs.read_rows(X, copy=False)
        if rows.d > 2:
            raise InputError(
                f"X has {rows.d} columns, but the explorer draws one or two: choose two, or use "
                "qpforms.plot.boundary."
            )
        _require_few(rows.n)
        chosen = _read_program(program)
        signs = np.ones(rows.n)
        self._classes = np.array([-1, 1])
        if y is not None:
            frames.require_same_order(frames.index_of(X), y, "y")
            signs, self._classes = inputs.read_labels(y, rows.n)
        table = dense(rows.X)
        self._width = rows.d
        self._axis_names = text.axis_names(self._columns or _series_name(X), rows.d)
        self._frame = Frame.around(table, chosen, kernel)
        self._kernels: dict[str, Any] = self._frame.kernels  # the last one of each kind
        # Jupyter may deliver the browser's edits in one thread while a cell runs in another.
        self._lock = threading.RLock()
        points = np.column_stack([table, signs]).tolist()
        super().__init__(points=points, program=program, C=C, nu=nu, kernel=kernel)

        self._setup = {
            "programs": {
                name: {"title": text.title(each), "parameter": each.parameter}
                for name, each in TABLE.items()
                if not each.regression
            },
            "labels": [text.clip(label, LABEL_WIDTH) for label in self._classes],
            "points": points,
        }
        self._update()
        self.observe(self._on_change, STATE)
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
        """The three checks, without the labels, or None while the points cannot form them."""
        try:
            return check_propositions(self.X, nu=self.nu, C=self.C, kernel=self.kernel)
        except InputError:  # the solve refused these points too, and the scene says why
            return None

    def set_state(self, sync_data: dict[str, Any]) -> None:
        """Take an edit from the browser. One that is refused is undone there, with the reason."""
        refusals = {}
        for name in sync_data.keys() & STATE:
            value = sync_data[name]
            try:
                self._read(name, self._kernel_from_json(value) if name == "kernel" else value)
            except InputError as error:
                refusals[name] = str(error)
        super().set_state({name: sync_data[name] for name in sync_data if name not in refusals})
        for name, reason in refusals.items():
            self.send_state(name)
            self.send({"refused": reason})

    @property
    def _table(self) -> Array:
        return np.reshape(self.points, (-1, self._width + 1))

    def __repr__(self) -> str:
        title = self.solution.title if self.solution else self.program
        return f"Explorer of {title}, on {len(self.points)} points (live in a running notebook)"

    def _on_change(self, change: Any) -> None:
        self._update(may_zoom=change["name"] == "points" and not self._held)

    def _update(self, *, may_zoom: bool = False) -> None:
        with self._lock:
            # The browser compares this with its own state, to know whether the scene is stale.
            state = {name: getattr(self, name) for name in STATE}
            state["kernel"] = _kernel_to_json(self.kernel)
            program = TABLE[self.program]
            self._reframe(program, may_zoom)
            self.solution = refusal = None
            try:
                self.solution = engine.solve(self._task(program), SETTINGS)
            except InputError as error:
                refusal = str(error)
            drawn = scene.describe(program, self._frame, self._axis_names, self.solution, refusal)
            self._scene = drawn | {
                "number": self._scene.get("number", 0) + 1,
                "state": state,
                "decades": self._frame.decades,
                "kernels": list(map(_kernel_to_json, self._kernels.values())),
            }
            self._send_verdicts()

    def _task(self, program: Program) -> Task:
        table = self._table
        if not len(table) or (program.labelled and len(set(table[:, -1])) < 2):
            needs = "points of both labels" if program.labelled else "a point"
            raise InputError(f"{program.name} needs {needs}: add some with the buttons above.")
        data = Data.read(self.X, self.y, labelled=program.labelled, kernel=self.kernel)
        return Task.at(program, replace(data, columns=self._columns), {"C": self.C, "nu": self.nu})

    def _send_verdicts(self) -> None:
        """The checks are most of the work, so they wait until the mouse lets go."""
        with self._lock:
            number = self._scene["number"]
            if self._held or self._judged == number:
                return
            checks = claims.checks_of(self.solution)
            with self.hold_sync():
                self._verdicts = [[check.name, check.verdict, check.reason] for check in checks]
                self._judged = number

    def _reframe(self, program: Program, may_zoom: bool) -> None:
        X = self.X
        if not len(X):
            return
        fresh = Frame.around(X, program, self.kernel)
        if self._frame.serves_for(fresh, X, may_zoom=may_zoom):
            return
        if fresh.decades != self._frame.decades:  # the kernels in reserve suit the old units
            self._kernels |= fresh.kernels | {_kernel_name(self.kernel): self.kernel}
        self._frame = fresh

    @traitlets.validate(*STATE)
    def _validate_state(self, proposal: Any) -> Any:
        return self._read(proposal["trait"].name, proposal["value"])

    def _read(self, name: str, value: Any) -> Any:
        read = {
            "points": self._read_points,
            "program": lambda given: _read_program(given).name,
            "C": inputs.read_cost,
            "nu": inputs.read_nu,
            "kernel": self._read_kernel,
        }
        return read[name](value)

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
        is_function = callable(kernel) and not isinstance(kernel, Precomputed | type)
        if not (is_function or isinstance(kernel, RBF | Polynomial | None)):
            raise InputError(
                f"kernel must be None, qp.RBF(...), qp.Polynomial(...) or a callable, so that it "
                f"applies to new points; got {kernel!r:.60}."
            )
        self._kernels[_kernel_name(kernel)] = kernel
        return kernel

    def _kernel_from_json(self, state: dict[str, Any]) -> Any:
        kernel = self._kernels[state["name"]]
        return kernel if state.get("gamma") is None else replace(kernel, gamma=state["gamma"])


def _read_program(name: object) -> Program:
    program = find_program(name)
    if program.regression:
        raise InputError(
            f"program {program.name} is a regression, but the explorer's points have only a class. "
            "Solve it, and draw its tube with qpforms.plot.boundary."
        )
    return program


def _kernel_name(kernel: object) -> str:
    return KERNEL_NAMES.get(type(kernel), "custom")


def _kernel_to_json(kernel: Kernel | None) -> dict[str, Any]:
    gamma = kernel.gamma if isinstance(kernel, RBF | Polynomial) else None
    return {"name": _kernel_name(kernel), "gamma": gamma}


def _series_name(X: TableLike) -> tuple[str] | None:
    name = None if frames.is_frame(X) else getattr(X, "name", None)
    return None if name is None or name == "" else (str(name),)


def _require_few(n: int) -> None:
    if n > MAX_ROWS:
        raise InputError(
            f"X has {n:,} rows, but the explorer takes at most {MAX_ROWS:,}: pass a sample, or use "
            "qpforms.plot.boundary."
        )

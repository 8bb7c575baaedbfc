"""The explorer's state. The browser edits it, and gets a new scene after each change."""

import json
import re
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from numpy.typing import ArrayLike, NDArray

from qpforms import engine
from qpforms.checks.propositions import check_propositions
from qpforms.checks.verdicts import Report
from qpforms.data import inputs
from qpforms.data.kernels.functions import RBF, Kernel, Polynomial, Precomputed
from qpforms.data.types import TableLike
from qpforms.errors import InputError
from qpforms.explorer import claims, scene
from qpforms.explorer.framing import Frame
from qpforms.explorer.sheet import Sheet
from qpforms.form.programs import TABLE, Program, find_program
from qpforms.form.task import Task
from qpforms.numerics.arrays import Array
from qpforms.results import text
from qpforms.results.solution import Solution

LABEL_WIDTH = 16  # characters of a label on a button
SETTINGS = engine.Settings(time_limit=5.0, progress=False)
STATE = ("points", "program", "C", "nu", "epsilon", "kernel")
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

    points: Any = traitlets.Any().tag(sync=True)  # see sheet.py
    program: Any = traitlets.Any().tag(sync=True)
    C: Any = traitlets.Any().tag(sync=True)
    nu: Any = traitlets.Any().tag(sync=True)
    epsilon: Any = traitlets.Any().tag(sync=True)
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
        epsilon: float,
        kernel: Kernel | None,
    ) -> None:
        chosen = find_program(program)
        self._sheet, points = Sheet.read(X, y, chosen)
        self._frame = Frame.around(self._sheet.places(points), chosen, kernel)
        self._kernels: dict[str, Any] = self._frame.kernels  # the last one of each kind
        # Jupyter may deliver the browser's edits in one thread while a cell runs in another.
        self._lock = threading.RLock()
        super().__init__(points=points, program=program, C=C, nu=nu, epsilon=epsilon, kernel=kernel)

        self._setup = {
            "programs": {
                name: {"title": text.title(each), "parameters": each.parameters}
                for name, each in TABLE.items()
                if self._sheet.suits(each)
            },
            "labels": [text.clip(label, LABEL_WIDTH) for label in self._sheet.classes],
            "points": points,
        }
        self._update()
        self.observe(self._on_change, STATE)
        self.observe(lambda _: self._send_verdicts(), "_held")

    @property
    def X(self) -> Array:
        """A copy of the present rows."""
        return self._sheet.X(self.points)

    @property
    def y(self) -> NDArray:
        """Their labels, which are the caller's two or ±1, or a regression's targets."""
        return self._sheet.y(self.points)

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
            names = self._sheet.axis_names
            drawn = scene.describe(program, self._frame, names, self.solution, refusal)
            self._scene = drawn | {
                "number": self._scene.get("number", 0) + 1,
                "state": state,
                "decades": self._frame.decades,
                "kernels": list(map(_kernel_to_json, self._kernels.values())),
            }
            self._send_verdicts()

    def _task(self, program: Program) -> Task:
        data = self._sheet.data(self.points, program, self.kernel)
        return Task.at(program, data, {name: getattr(self, name) for name in program.parameters})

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
        if not self.points:
            return
        places = self._sheet.places(self.points)
        fresh = Frame.around(places, program, self.kernel)
        if self._frame.serves_for(fresh, places, may_zoom=may_zoom):
            return
        if fresh.decades != self._frame.decades:  # the kernels in reserve suit the old units
            self._kernels |= fresh.kernels | {_kernel_name(self.kernel): self.kernel}
        self._frame = fresh

    @traitlets.validate(*STATE)
    def _validate_state(self, proposal: Any) -> Any:
        return self._read(proposal["trait"].name, proposal["value"])

    def _read(self, name: str, value: Any) -> Any:
        read = {
            "points": self._sheet.read_points,
            "program": self._sheet.read_program,
            "C": inputs.read_cost,
            "nu": inputs.read_nu,
            "epsilon": inputs.read_epsilon,
            "kernel": self._read_kernel,
        }
        return read[name](value)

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


def _kernel_name(kernel: object) -> str:
    return KERNEL_NAMES.get(type(kernel), "custom")


def _kernel_to_json(kernel: Kernel | None) -> dict[str, Any]:
    gamma = kernel.gamma if isinstance(kernel, RBF | Polynomial) else None
    return {"name": _kernel_name(kernel), "gamma": gamma}

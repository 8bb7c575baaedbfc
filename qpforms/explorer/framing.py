"""The part of the plane that the explorer shows, and the settings that suit the data's size."""

import math
from dataclasses import dataclass

import numpy as np

from qpforms.data.kernels.functions import RBF, Kernel, Polynomial
from qpforms.form.programs import Program
from qpforms.numerics.arrays import Array
from qpforms.plot.plane import Window
from qpforms.plot.view import needs_origin

PAD = 0.12  # of the data's span on each side, as room to drag a point into
TO_SCALE_FILL = 0.6  # of each axis: a small picture cannot spare more for a common unit
ZOOM_FILL = 0.5  # of an axis: points that need less of it get a new frame
# How many powers of ten each slider reaches beyond the values that suit the data.
C_REACH, GAMMA_REACH, EPSILON_REACH = 3, 2, 2


@dataclass(frozen=True, eq=False)
class Frame:
    window: Window
    gamma: float  # one over the points' variance: a kernel of about their own width
    spread: float  # the standard deviation of a regression's targets, or else 1
    shows_mirrors: bool
    shows_origin: bool

    @classmethod
    def around(cls, places: Array, program: Program, kernel: Kernel | None) -> "Frame":
        shows_mirrors = kernel is None and program.paired
        shows_origin = needs_origin(program, kernel)
        shown = np.vstack([places, -places]) if shows_mirrors else places
        window = Window.around(shown, with_origin=shows_origin, pad=PAD, least_fill=TO_SCALE_FILL)
        X = places[:, :1] if program.regression else places
        variance = float(X.var(axis=0).sum()) or 1.0
        spread = float(places[:, 1].std()) if program.regression else 0.0
        return cls(window, float(f"{1 / variance:.3g}"), spread or 1.0, shows_mirrors, shows_origin)

    def serves_for(self, fresh: "Frame", places: Array, *, may_zoom: bool) -> bool:
        """Whether the axes can stay still, as they should under the mouse."""
        if (self.shows_mirrors, self.shows_origin) != (fresh.shows_mirrors, fresh.shows_origin):
            return False
        is_sliver = (fresh.window.span < ZOOM_FILL * self.window.span).any()
        return self.window.holds(places) and not (may_zoom and is_sliver)

    @property
    def kernels(self) -> dict[str, Kernel | None]:
        return {
            "linear": None,
            "RBF": RBF(self.gamma),
            "polynomial": Polynomial(3, self.gamma, 1.0),
        }

    @property
    def decades(self) -> dict[str, list[int]]:
        """The sliders' ends. C·|x|² matters for a linear kernel, and C alone for an RBF.

        In regression, C and ε are in the units of the targets.
        """
        centre = round(math.log10(self.gamma))
        unit = round(math.log10(self.spread))
        return {
            "C": [unit + min(centre, 0) - C_REACH, unit + max(centre, 0) + C_REACH],
            "epsilon": [unit - EPSILON_REACH, unit + 1],
            "gamma": [centre - GAMMA_REACH, centre + GAMMA_REACH],
        }

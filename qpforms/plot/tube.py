"""Pictures of a regression: the rows against the tube of half width ε around the fit."""

from typing import TYPE_CHECKING

import numpy as np

from qpforms.plot import layers, style
from qpforms.plot.lettering import finish
from qpforms.plot.plane import Window
from qpforms.plot.view import RESIDUAL_NAME, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def fit(view: View, ax: "Axes") -> "Axes":
    """The targets against the one column or, as a tube has no picture in more, the predictions."""
    epsilon = view.epsilon
    if view.is_spatial and not view.is_planar:
        along = view.points[:, 0]
        name = view.axis_names[0]
        x = layers.line_samples(along[view.kept])
        middle = view.solution.decision_function(x)
    else:
        along = view.scores
        name = f"prediction {view.product_name} + b"
        # A constant fit has predictions that differ only by rounding, so the targets set the scale.
        window = Window.around(np.append(along[view.kept], view.targets[view.kept])[:, None], pad=0)
        x = middle = np.append(window.low, window.high)
    at = np.column_stack([along, view.targets])
    layers.rows(ax, view, at)
    ax.plot(x, middle, **layers.solid(ax, "prediction"))
    ax.plot(x, middle + epsilon, **layers.dashed(ax, _tube_name(view)))
    ax.plot(x, middle - epsilon, **layers.dashed(ax, None))
    ax.fill_between(x, middle - epsilon, middle + epsilon, **style.TINT)
    layers.slacks_along(ax, at, view.moves, axis=1)
    return finish(ax, view.title, name, "target y", columns=4)


def residuals(view: View, ax: "Axes") -> "Axes":
    epsilon = view.epsilon
    at = np.column_stack([view.residuals, np.full(view.size, np.nan)])
    at[view.kept, 1] = layers.ranks(at[view.kept, 0])
    layers.rows(ax, view, at)
    ax.axvline(0.0, **layers.solid(ax, "prediction"))
    ax.axvline(epsilon, **layers.dashed(ax, _tube_name(view)))
    ax.axvline(-epsilon, **layers.dashed(ax, None))
    ax.axvspan(-epsilon, epsilon, **style.TINT)
    layers.slacks_along(ax, at, view.moves, axis=0)
    ax.set_yticks(list(style.SHARES), style.SHARES.values())
    return finish(ax, view.title, RESIDUAL_NAME, "share of rows, by residual", columns=4)


def _tube_name(view: View) -> str:
    return f"tube ±ε = ±{view.epsilon:.3g}"

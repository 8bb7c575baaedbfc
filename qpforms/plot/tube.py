"""Pictures of a regression: the rows against the tube of half width ε around the fit."""

from typing import TYPE_CHECKING

import numpy as np

from qpforms.numerics.arrays import Array
from qpforms.plot import box, layers, style
from qpforms.plot.lettering import finish
from qpforms.plot.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RESIDUAL = "residual: target − prediction"


def fit(view: View, ax: "Axes") -> "Axes":
    """The targets against the one column or, as a tube has no picture in more, the predictions."""
    epsilon = _epsilon(view)
    if view.is_spatial and not view.is_planar:
        along, name = view.points[:, 0], view.axis_names[0]
        x = layers.line_samples(along[view.kept])
        middle = view.solution.decision_function(x)
    else:
        along, name = view.scores, _prediction_name(view)
        x = middle = layers.line_samples(along[view.kept])[[0, -1]]
    at = np.column_stack([along, _targets(view)])
    layers.rows(ax, view, at)
    ax.plot(x, middle, **layers.solid(ax, "prediction"))
    ax.plot(x, middle + epsilon, **layers.dashed(ax, _tube_name(view)))
    ax.plot(x, middle - epsilon, **layers.dashed(ax, None))
    ax.fill_between(x, middle - epsilon, middle + epsilon, **style.TINT)
    layers.slacks_along(ax, at, _moves(view), axis=1)
    return finish(ax, view.title, name, "target y", columns=4)


def residuals(view: View, ax: "Axes") -> "Axes":
    epsilon = _epsilon(view)
    at = np.column_stack([_residuals(view), np.full(view.size, np.nan)])
    at[view.kept, 1] = layers.ranks(at[view.kept, 0])
    layers.rows(ax, view, at)
    ax.axvline(0.0, **layers.solid(ax, "prediction"))
    ax.axvline(epsilon, **layers.dashed(ax, _tube_name(view)))
    ax.axvline(-epsilon, **layers.dashed(ax, None))
    ax.axvspan(-epsilon, epsilon, **style.TINT)
    layers.slacks_along(ax, at, _moves(view), axis=0)
    ax.set_yticks(list(style.SHARES), style.SHARES.values())
    return finish(ax, view.title, RESIDUAL, "share of rows, by residual", columns=4)


def duals(view: View, ax: "Axes") -> "Axes":
    edge = _epsilon(view)
    along = _residuals(view)
    above, below = view.alpha.reshape(2, -1)
    span = float(np.ptp(np.append(along[view.kept], [-edge, edge])))
    drawn = box.draw(ax, view, along, above - below, (-edge, edge), span)
    top = drawn.top
    steps = [
        [
            np.array([[drawn.left, -top], [-edge, -top]]),
            np.array([[edge, top], [drawn.right, top]]),
        ],
        [np.array([[-edge, -top], [-edge, 0]]), np.array([[edge, 0], [edge, top]])],
        [np.array([[-edge, 0], [edge, 0]])],
    ]
    names = (
        f"outside the tube{{}}: α = {drawn.cap_name}",
        "on its edge{}: α free",
        "inside{}: α = 0",
    )
    box.cases(ax, view, steps, names)
    height = "α above − α below" + (", as a share of the cap" if drawn.is_share else "")
    return finish(ax, view.title, RESIDUAL, height, columns=2)


def _targets(view: View) -> Array:
    rows = view.solution.rows
    assert rows is not None and rows.targets is not None
    return rows.targets


def _epsilon(view: View) -> float:
    return float(view.solution.epsilon or 0.0)


def _residuals(view: View) -> Array:
    return _targets(view) - view.scores


def _moves(view: View) -> Array:
    """What would take each target to the nearer edge of the tube, if it is outside."""
    along = _residuals(view)
    return -np.sign(along) * view.cleaned(np.abs(along) - _epsilon(view))


def _tube_name(view: View) -> str:
    return f"tube ±ε = ±{_epsilon(view):.3g}"


def _prediction_name(view: View) -> str:
    return f"prediction {view.product_name} + b"

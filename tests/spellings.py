"""Programs with few variables and many rows, as users spell them by hand."""

import cvxpy as cp
import numpy as np

TAU, EPSILON = 0.3, 0.2


def _svm(loss):
    """`loss(shortfalls)` gives a term and its constraints."""

    def state(X, y, w, b):
        return loss(1 - cp.multiply(np.where(y > np.median(y), 1.0, -1.0), X @ w + b))

    return state


def _fit(loss):
    return lambda X, y, w, b: loss(y - X @ w - b)


def _with_slack(cost, floors, **attributes):
    def loss(r):
        xi = cp.Variable(r.size, "xi", **attributes)
        return cost(xi), [xi >= floor for floor in floors(r)]

    return loss


def _two_slacks(r):
    above, below = cp.Variable(r.size, nonneg=True), cp.Variable(r.size, nonneg=True)
    return TAU * cp.sum(above) + (1 - TAU) * cp.sum(below), [above - below == r]


def _named_residual(r):
    residual = cp.Variable(r.size, "residual")
    return cp.norm1(residual), [residual == r]


def _hinge(X, y, w, b):
    return _svm(lambda r: (cp.sum(cp.pos(r)), []))(X, y, w, b)[0]


def _constrained(constraints):
    return lambda X, y, w, b: (_hinge(X, y, w, b), constraints(X, w))


def _fair(X, w):
    group = X[:, 0] > np.median(X[:, 0])
    return [(cp.abs((group - group.mean()) @ X / len(X) @ w) <= 0.05).set_label("fair")]


def _by_group(X, y, w, b):
    groups = np.eye(3)[np.arange(len(X)) % 3]
    return _hinge(X, y, w, groups @ cp.Variable(3, "offsets")), []


def _by_class(X, y, w, b):
    is_high = y > np.median(y)
    high, low = cp.pos(1 - X[is_high] @ w - b), cp.pos(1 + X[~is_high] @ w + b)
    return 2 * cp.sum(high) + cp.sum(low), []


def _split_weights(X, y, w, b):
    up, down = cp.Variable(w.size, nonneg=True), cp.Variable(w.size, nonneg=True)
    return _hinge(X, y, up - down, b) + cp.sum(up + down), [w == up - down]


SPELLINGS = {
    "slack": _svm(_with_slack(cp.sum, lambda r: [r, 0])),
    "nonneg slack": _svm(_with_slack(cp.sum, lambda r: [r], nonneg=True)),
    "slack bounded twice": _svm(_with_slack(cp.sum, lambda r: [r, 0], nonneg=True)),
    "pos": _svm(lambda r: (cp.sum(cp.pos(r)), [])),
    "maximum": _svm(lambda r: (0.7 * cp.sum(cp.maximum(0, r)), [])),
    "mean": _svm(lambda r: (100 * cp.mean(cp.pos(r)), [])),
    "weighted": _svm(lambda r: (np.arange(r.size) % 4 / 3 @ cp.pos(r), [])),
    "norm of pos": _svm(lambda r: (cp.norm1(cp.pos(r)), [])),
    "squared pos": _svm(lambda r: (cp.sum_squares(cp.pos(r)), [])),
    "square of pos": _svm(lambda r: (0.3 * cp.sum(cp.square(cp.pos(r))), [])),
    "squared slack": _svm(_with_slack(cp.sum_squares, lambda r: [r])),
    "squared, bounded slack": _svm(_with_slack(cp.sum_squares, lambda r: [r, 0])),
    "huberised hinge": _svm(lambda r: (cp.sum(cp.huber(cp.pos(r), 0.5)), [])),
    "by class": _by_class,
    "offsets by group": _by_group,
    "absolute": _fit(lambda r: (cp.norm1(r), [])),
    "absolute by slack": _fit(_with_slack(cp.sum, lambda r: [r, -r])),
    "named residual": _fit(_named_residual),
    "insensitive": _fit(lambda r: (cp.sum(cp.pos(cp.abs(r) - EPSILON)), [])),
    "insensitive by slack": _fit(_with_slack(cp.sum, lambda r: [r - EPSILON, -r - EPSILON, 0])),
    "insensitive by sides": _fit(lambda r: (cp.sum(cp.pos(r - EPSILON) + cp.neg(r + EPSILON)), [])),
    "squared insensitive": _fit(lambda r: (cp.sum_squares(cp.pos(cp.abs(r) - EPSILON)), [])),
    "quantile": _fit(lambda r: (cp.sum(cp.maximum(TAU * r, (TAU - 1) * r)), [])),
    "quantile by sides": _fit(lambda r: (cp.sum(TAU * cp.pos(r) + (1 - TAU) * cp.neg(r)), [])),
    "quantile by absolute": _fit(lambda r: (cp.sum(cp.abs(r) / 2 + (TAU - 0.5) * r), [])),
    "quantile by slacks": _fit(_two_slacks),
    "huber": _fit(lambda r: (cp.sum(cp.huber(r, 1.35)), [])),
    "mean huber": _fit(lambda r: (cp.mean(cp.huber(r)), [])),
    "squares": _fit(lambda r: (cp.sum_squares(r), [])),
    "lasso": lambda X, y, w, b: (cp.sum_squares(X @ w + b - y) + 20 * cp.norm1(w), []),
    "elastic net": lambda X, y, w, b: (_hinge(X, y, w, b) + 3 * cp.norm1(w), []),
    "split weights": _split_weights,
    "signs": _constrained(lambda X, w: [w >= 0]),
    "box": _constrained(lambda X, w: [w >= -0.1, w <= 0.1]),
    "equalities": _constrained(lambda X, w: [cp.sum(w) == 1, w[0] == w[1]]),
    "monotone": _constrained(lambda X, w: [cp.diff(w) >= 0]),
    "ball": _constrained(lambda X, w: [cp.norm1(w) <= 1]),
    "fair": _constrained(_fair),
}


def spelled(name, X, y, ridge=0.5):
    """For classification, the labels say whether y is above its median."""
    w, b = cp.Variable(X.shape[1], "w"), cp.Variable(name="b")
    loss, constraints = SPELLINGS[name](X, y, w, b)
    return cp.Problem(cp.Minimize(ridge * cp.sum_squares(w) + loss if ridge else loss), constraints)

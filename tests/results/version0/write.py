"""Write the files in this folder. Run it with qpforms at commit 4cdac6e on the path."""

import gzip
import pickle
from fractions import Fraction
from pathlib import Path

import cvxpy as cp
import dask.array as da
import joblib
import numpy as np
import scipy.sparse

import qpforms as qp
from qpforms.estimators import OneClassSVM, SoftMarginSVM

HERE = Path(__file__).parent
RANDOM = np.random.default_rng(0)
X = np.round(RANDOM.normal(2, 1, (12, 2)), 2)
y = np.where(X[:, 0] + RANDOM.normal(0, 0.5, 12) > 2, "yes", "no")
WEIGHTS = np.resize([1, 2, 0, 1], 12)
WHOLE = np.round(10 * X)
UNLABELLED = ("one_class_nu", "one_class_c", "paired", "paired_no_offset")
SOLUTION_VALUES = (
    *("objective", "dual_objective", "gap", "w_error", "b", "rho", "xi", "alpha", "beta", "scores"),
    *("offset_interval", "support", "on_margin", "violators", "infeasibility", "parameter"),
    *("solver", "iterations", "seconds", "title"),
)


def new_rows(solution):
    """What a stored model is asked to score."""
    if isinstance(solution.kernel, qp.Precomputed):
        return np.arange(24.0).reshape(2, 12)
    return np.array([[1.0, 2.0], [3.0, 0.5]])


def describe(thing):
    """What a user could read from a stored object, in plain values."""
    if isinstance(thing, qp.Solution):
        values = {name: getattr(thing, name) for name in SOLUTION_VALUES}
        values |= {"status": str(thing.status), "kkt": thing.kkt.worst}
        values |= {"primal": dict(thing.primal), "dual": dict(thing.dual)}
        if thing.classifier is not None:
            values["new scores"] = thing.decision_function(new_rows(thing))
            values["case"] = thing.to_frame()["case"].tolist()
        if thing.exact is not None:
            values["exact"] = repr(thing.exact)
        if thing.steps is not None:
            values["steps"] = thing.steps.alpha
        return values
    if isinstance(thing, qp.Path):
        middle = thing.at(0.5)
        events = [tuple(event) for event in thing.events]
        return {"breakpoints": thing.breakpoints, "events": events, "objective": middle.objective}
    if isinstance(thing, cp.Problem):
        values = {name: variable.value for name, variable in thing.var_dict.items()}
        values |= {constraint.label: constraint.dual_value for constraint in thing.constraints}
        return values | {"status": thing.status, "value": thing.value}
    if isinstance(thing, qp.Report):
        return {check.name: [describe(side) for side in check.solutions] for check in thing}
    values = {"parameters": repr(thing)}
    if hasattr(thing, "solution_"):
        values |= {name: value for name, value in vars(thing).items() if name.endswith("_")}
        values["solution_"] = describe(thing.solution_)
        values["support_vectors_"] = scipy.sparse.csr_array(thing.support_vectors_).toarray()
        values["new scores"] = thing.decision_function(new_rows(thing.solution_))
    return values


def solved(problem, solver=None):
    problem.solve(solver)
    return problem


def things():
    soft = qp.soft_margin(X, y, 1.0, weights=WEIGHTS)
    edited = cp.Problem(soft.objective, [*soft.constraints, soft.var_dict["w"] >= 0.1])
    kernels = {
        "rbf": qp.RBF(0.5),
        "cubic": qp.Polynomial(3, 0.5, 1),
        "high": qp.Polynomial(20, 0.01, 1),
    }
    return {
        **{name: qp.solve(qp.build(name, X, 0.4)) for name in UNLABELLED},
        **{name: qp.solve(qp.soft_margin(X, y, 1, kernel=k)) for name, k in kernels.items()},
        "weighted": qp.solve(soft),
        "sparse": qp.solve(qp.soft_margin(scipy.sparse.csr_array(X), y, 1)),
        "gram": qp.solve(qp.soft_margin(X @ X.T + np.eye(12), y, 1, kernel=qp.Precomputed())),
        "low rank gram": qp.solve(qp.soft_margin(WHOLE @ WHOLE.T, y, 1, kernel=qp.Precomputed())),
        "infeasible": qp.solve(qp.hard_margin([0, 1, 2], [0, 1, 0])),
        "exact": qp.solve(qp.one_class_nu(WHOLE, Fraction(1, 3)), exact=True),
        "recorded": qp.solve(qp.paired(X, 0.1), "smo", solver_options={"record": True}),
        "edited": qp.solve(edited),
        "report": qp.check_propositions(X),
        "separable": qp.Report((qp.check_separable(X), qp.check_separable(X, kernel=qp.RBF(1)))),
        "problem": qp.hard_margin(X, X[:, 0] > 2),
        "solved problem": solved(qp.soft_margin(X, y, cp.Parameter(nonneg=True, value=2.0))),
        "kernel problem": solved(qp.paired(X, 1, weights=WEIGHTS, kernel=qp.RBF(1))),
        "fractions problem": qp.one_class_c(
            [Fraction(1, 3), 1], Fraction(1, 7), weights=[Fraction(1, 3), 1]
        ),
        "path": qp.path(qp.soft_margin(X, y, 1, weights=WEIGHTS)),
        "paired path": qp.path(qp.paired(X, 1)),
        "nu path": qp.path(qp.one_class_nu(X, 0.5, kernel=qp.RBF(1))),
        "unfitted model": SoftMarginSVM(C=3, kernel=qp.RBF(2)),
        "linear model": SoftMarginSVM(class_weight="balanced").fit(X, y, WEIGHTS),
        "model without offset": SoftMarginSVM(fit_intercept=False).fit(X, y),
        "rbf model": SoftMarginSVM(kernel="rbf").fit(scipy.sparse.csr_array(X), y),
        "poly model": SoftMarginSVM(kernel="poly").fit(X, y),
        "one-class model": OneClassSVM(0.3).fit(X),
    }


if __name__ == "__main__":
    stored = things()
    stored["classifier"] = stored["rbf"].classifier
    stored["dask model"] = SoftMarginSVM().fit(da.from_array(X, chunks=(5, 2)), y)
    joblib.dump(stored, HERE / "things.joblib", compress=("gzip", 9))
    (HERE / "things.pickle.gz").write_bytes(gzip.compress(pickle.dumps(stored), mtime=0))
    expected = {name: describe(stored[name]) for name in list(stored)[:-2]}
    (HERE / "expected.pickle.gz").write_bytes(gzip.compress(pickle.dumps(expected), mtime=0))

"""Every route through the product, on data small enough to take many times."""

import cvxpy as cp
import dask.array as da
import numpy as np
import scipy.sparse
from conftest import blobs

import qpforms as qp
from qpforms.estimators import OneClassSVM, SoftMarginSVM

RBF = qp.RBF(0.5)


def sparse_rows(seed):
    X = scipy.sparse.random_array((300, 700), density=0.03, format="csr", rng=seed)
    return X, np.arange(300) % 2


def edited(problem):
    return cp.Problem(problem.objective, [*problem.constraints, problem.var_dict["w"] >= 0.1])


def soft(rows, **keywords):
    return lambda seed: qp.soft_margin(*rows(seed), C=1.0, **keywords)


# For each of qp.solve's loops: a Problem from a seed, and the options that lead there.
SOLVES = {
    "interior point": (soft(blobs), {}),
    "smoothing": (soft(lambda seed: blobs(seed, 8000, 20)), {}),
    "wide": (soft(lambda seed: blobs(seed, 90, 150)), {}),
    "sparse": (soft(sparse_rows), {}),
    "hard margin": (lambda seed: qp.hard_margin(*blobs(seed, 900, separable=True)), {}),
    "nu": (lambda seed: qp.one_class_nu(blobs(seed, 900)[0] + 2, 0.3), {}),
    "linear SMO": (soft(blobs), {"solver": "smo", "solver_options": {"record": True}}),
    "RBF": (soft(lambda seed: blobs(seed, 300), kernel=RBF), {}),
    "Clarabel": (soft(blobs), {"solver": "clarabel"}),
    "OSQP": (soft(blobs, kernel=RBF), {"solver": "osqp"}),
    "edited": (lambda seed: edited(soft(blobs)(seed)), {}),
    "exact": (soft(blobs), {"exact": True}),
}


def solving(build, options):
    return lambda seed: qp.solve(build(seed), **options)


def in_dask(seed, **keywords):
    X, y = blobs(seed, 2000)
    return SoftMarginSVM(**keywords).fit(da.from_array(X, chunks=(700, 3)), y).solution_


# A Solution from a seed.
ROUTES = {name: solving(*solve) for name, solve in SOLVES.items()} | {
    "many columns": solving(soft(lambda seed: blobs(seed, 300, 90)), {}),
    "path": lambda seed: qp.path(soft(blobs)(seed)).at(1.0),
    "kernel path": lambda seed: qp.path(soft(blobs, kernel=RBF)(seed)).at(1.0),
    "checks": lambda seed: qp.check_propositions(blobs(seed)[0] + 2)[2].solutions[1],
    "estimator": lambda seed: OneClassSVM().fit(blobs(seed, 300)[0]).solution_,
    "Dask": in_dask,
}


def answer(name, seed=0):
    solution = ROUTES[name](seed)
    assert solution.status == "optimal"
    return solution.objective

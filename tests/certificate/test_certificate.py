"""Every claim of a Solution against the exact optimum, on awkward inputs."""

import functools
from fractions import Fraction

import numpy as np
import pytest
from campaign.oracle import Oracle, exact
from conftest import IN_THE_NOTE, awkward, blobs, build, every_program, may_fall_short

import qpforms as qp

SEEDS = range(120)
TOL = 1e-8


@functools.cache
def instance(seed):
    name = IN_THE_NOTE[seed % 6]
    arguments = awkward(seed, n=5 if name.startswith("paired") else 10)
    return build(name, **arguments), Oracle(name, **arguments)


def offset(solution):
    return Fraction(-solution.rho if solution.rho is not None else solution.b or 0)


def assert_bounds_hold(solution, oracle):
    w = exact(solution.w)
    if solution.w_error < np.inf:
        assert (w - oracle.w) @ (w - oracle.w) <= Fraction(solution.w_error) ** 2
    value = oracle.objective(w, offset(solution))
    floor = oracle.delta * TOL * float((oracle.Z**2).sum(axis=1).max())
    size = max(abs(solution.objective), floor)
    assert abs(solution.objective - value) <= 1e-9 * size
    if solution.gap < np.inf:
        assert value - oracle.value <= solution.gap * size * (1 + 1e-9)
    assert (solution.status == "optimal") == (solution.gap <= TOL)
    assert solution.dual_objective <= oracle.value + 1e-9 * max(size, abs(solution.dual_objective))


@pytest.mark.parametrize("seed", SEEDS)
def test_native_answer_is_the_exact_one(seed):
    problem, oracle = instance(seed)
    solution = qp.solve(problem)
    if oracle.w is None:
        assert solution.status == "infeasible"
        return
    assert solution.status == "optimal"
    assert_bounds_hold(solution, oracle)
    w, Z = oracle.w.astype(float), oracle.Z.astype(float)
    if w.any():
        assert np.linalg.norm(solution.w - w) <= 1e-6 * np.linalg.norm(w)

    t, rounding = Fraction(0), 1e-12 * (oracle.q + (np.abs(Z) @ np.abs(w)).max())
    if oracle.a.any():
        low, high = oracle.interval()
        t = high if low == -np.inf else (low + high) / 2
        ends = sorted(float(-end if oracle.delta else end) for end in (low, high))
        assert solution.offset_interval == pytest.approx(ends, rel=1e-7, abs=rounding)
        assert offset(solution) == pytest.approx(float(t), rel=1e-7, abs=rounding)
    r = oracle.shortfalls(oracle.w, t)
    inside, near = set(solution.violators), set(solution.on_margin)
    assert set(oracle.rows[r > rounding]) <= inside <= set(oracle.rows[r > 0])
    assert set(oracle.rows[r == 0]) <= near <= set(oracle.rows[abs(r) <= rounding])
    assert inside <= set(solution.support) <= inside | near


@may_fall_short
@pytest.mark.parametrize("solver", ["clarabel", "osqp"])
@pytest.mark.parametrize("seed", SEEDS[:48])
def test_named_solver_claims_only_what_is_true(seed, solver):
    problem, oracle = instance(seed)
    solution = qp.solve(problem, solver, solver_options={"max_iter": 2000})
    assert (solution.status == "infeasible") == (oracle.w is None)
    assert solution.status != "unbounded"
    if solution.classifier is not None:
        assert_bounds_hold(solution, oracle)


@may_fall_short
@pytest.mark.parametrize("seed", SEEDS)
def test_bounds_hold_at_a_perturbed_point(seed):
    problem, oracle = instance(seed)
    best, rng = qp.solve(problem), np.random.default_rng(seed)
    if oracle.w is None:
        assert qp.certify(problem, w=np.ones(oracle.Z.shape[1])).status == "infeasible"
        return
    for size in (1e-14, 1e-9, 1e-4, 1):
        point = {"w": best.w, "alpha": best.alpha, "b": best.b, "rho": best.rho}
        point = {
            key: value * (1 + size * rng.normal(size=np.shape(value)))
            for key, value in point.items()
            if value is not None and (key == "w" or rng.random() < 0.6)
        }
        assert_bounds_hold(qp.certify(problem, **point), oracle)


@every_program
def test_corrupted_solution_is_never_certified(name):
    problem = build(name, *blobs(0, separable=True), nu=0.43)
    best = qp.solve(problem)
    point = {"w": best.w, "alpha": best.alpha, "b": best.b, "rho": best.rho}
    point = {key: value for key, value in point.items() if value is not None}
    assert qp.certify(problem, **point).status == "optimal"
    corruptions = [{"w": 1.01 * best.w}, {"w": best.w[::-1]}, {"alpha": np.roll(best.alpha, 1)}]
    corruptions += [{key: point[key] + 0.01} for key in ("b", "rho") if key in point]
    for corruption in corruptions:
        with pytest.warns(qp.AccuracyWarning, match="inaccurate"):
            judged = qp.certify(problem, **point | corruption)
        assert judged.status == "inaccurate"
        assert judged.gap > TOL and judged.kkt.worst > TOL


def test_a_w_whose_square_underflows_still_has_an_error():
    problem = qp.svr([[0.0], [1.0]], [0.0, 1.0], 1, 5)  # both rows fit in the tube, so w = 0
    assert qp.certify(problem, w=[1e-200], b=0.5).w_error >= 1e-200

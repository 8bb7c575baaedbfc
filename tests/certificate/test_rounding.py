"""Optima that plain rounding to float64 would spoil."""

from fractions import Fraction

import numpy as np
import pytest
from campaign.oracle import Oracle, exact
from conftest import awkward, build

import qpforms as qp


@pytest.mark.parametrize("shift", [1e9, 1e11, 1e13])
@pytest.mark.parametrize("seed", range(4))
def test_a_thin_gap_far_from_the_origin(seed, shift):
    X = np.random.default_rng(seed).normal(size=(8, 3))
    y = np.where(X.sum(axis=1) > np.median(X.sum(axis=1)), 1, -1)
    X = X + shift
    solution, truth = qp.solve(qp.hard_margin(X, y)), Oracle("hard_margin", X, y, 1, 1, np.ones(8))
    assert solution.objective == pytest.approx(float(truth.value), rel=1e-8)
    assert truth.shortfalls(exact(solution.w), Fraction(solution.b)).max() <= 1e-8


def test_a_narrow_interval_at_a_tie():
    solution = qp.solve(build("one_class_nu", **awkward(785, 20) | {"nu": 13 / 27}))
    low, high = solution.offset_interval
    assert low < high and solution.rho == pytest.approx((low + high) / 2, rel=1e-14)

"""Tables with ties, raw columns and uneven weights, judged by a duality gap computed here."""

import numpy as np
import pytest
import scipy.sparse

import qpforms as qp
from qpforms.numerics.clock import Clock
from qpforms.solvers import overlap, wide


def one_hot(rng, n, fields, levels):
    odds = 1 / np.arange(1, levels + 1)
    columns = rng.choice(levels, (n, fields), p=odds / odds.sum()) + levels * np.arange(fields)
    parts = np.ones(columns.size), columns.ravel(), np.arange(n + 1) * fields
    return scipy.sparse.csr_array(parts, (n, fields * levels))


def labels(rng, X, noise, positive):
    score = X @ rng.normal(size=X.shape[1])
    score = score / score.std() + noise * rng.normal(size=len(score))
    return np.where(score > np.quantile(score, 1 - positive), 1.0, -1.0)


def clicks(fields, levels, dense=False):
    def make(rng):
        X = one_hot(rng, 4000, fields, levels)
        return X.toarray() if dense else X, labels(rng, X, 3, 0.1), np.ones(4000)

    return make


def beside(low, high, levels):
    def make(rng):
        X = one_hot(rng, 1200, 6, levels)
        column = rng.integers(low, high, (1200, 1))
        return scipy.sparse.hstack([X, column], "csr"), labels(rng, X, 0.5, 0.4), np.ones(1200)

    return make


def uneven_weights(rng):
    X = rng.normal(size=(4000, 30))
    return X, labels(rng, X, 0.5, 0.5), np.exp(4 * rng.normal(size=4000))


TABLES = {
    "few categories": clicks(4, 16),
    "few categories, dense": clicks(4, 30, dense=True),
    "many categories": clicks(6, 100),
    "a year beside few": beside(2000, 2025, 20),
    "a year beside many": beside(2000, 2025, 300),
    "a price beside many": beside(1000, 100_000, 300),
    "uneven weights": uneven_weights,
}
C, NU = 1.0, 0.15


def soft_margin(X, y, s):
    solution = qp.solve(qp.soft_margin(X, y, C, weights=s))
    r = 1 - y * (X @ solution.w + solution.b)
    return solution, r, C * s, y * solution.alpha, [y @ solution.alpha]


def paired(X, _, s):
    solution = qp.solve(qp.paired(X, C, weights=s))
    f = X @ solution.w
    plus, minus = solution.alpha.reshape(2, -1)
    r = np.append(1 - f - solution.b, 1 - f + solution.b)
    return solution, r, C * np.tile(s, 2), plus + minus, [plus.sum() - minus.sum()]


def one_class_nu(X, _, s):
    solution = qp.solve(qp.one_class_nu(X, NU, weights=s))
    r = solution.rho - X @ solution.w
    return solution, r, s / (NU * s.sum()), solution.alpha, [solution.alpha.sum() - 1]


def nu_svr(X, y, s):
    y = y + np.sin(np.arange(len(y)))
    solution = qp.solve(qp.nu_svr(X, y, C, NU, weights=s))
    miss = y - X @ solution.w - solution.b
    above, below = solution.alpha.reshape(2, -1)
    r = np.append(miss, -miss) - solution.primal["epsilon"]
    half = C * NU * s.sum() / 2
    return solution, r, C * np.tile(s, 2), above - below, [above.sum() - half, below.sum() - half]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("program", [soft_margin, paired, one_class_nu, nu_svr])
def test_the_gap_closes_in_few_steps(program, table):
    X, y, s = TABLES[table](np.random.default_rng(3))
    solution, r, caps, coef, imbalances = program(X, y, s)
    alpha = solution.alpha
    assert solution.status == "optimal" and solution.iterations < 1000
    assert alpha.min() >= 0 and (alpha <= caps * (1 + 1e-15)).all()
    assert np.abs(imbalances).max() <= 1e-12 * alpha.sum()
    mismatch = solution.w - coef @ X
    gap = mismatch @ mismatch / 2 + (caps - alpha) @ np.maximum(r, 0) + alpha @ np.maximum(-r, 0)
    assert gap <= 1e-8 * abs(solution.objective) + 1e-20


@pytest.mark.parametrize(("fields", "levels"), [(4, 16), (2, 300)])
def test_labels_without_signal_give_exactly_the_majority(fields, levels):
    X = one_hot(np.random.default_rng(4), 1000, fields, levels)[np.arange(4000) % 1000]
    solution = qp.solve(qp.soft_margin(X, np.arange(4000) < 400, 1))
    assert solution.status == "optimal" and not solution.w.any() and solution.b == -1


def test_a_small_column_is_not_lost_beside_a_large_one_that_cancels():
    rng = np.random.default_rng(5)
    X = np.column_stack([1e6 * rng.normal(size=5000), 1e-6 * (1 + rng.random(5000))])
    solution = qp.solve(qp.one_class_nu(X, 0.5))
    assert not solution.degenerate and 1e-6 < solution.w[1] < 1.5e-6


def test_a_dense_table_of_mostly_zeros_gives_the_sparse_answer():
    X, y, _ = beside(18, 90, 100)(np.random.default_rng(6))
    dense, sparse = (qp.solve(qp.soft_margin(rows, y, 1)) for rows in (X.toarray(), X))
    assert dense.route == sparse.route == ("augmented Lagrangian",)
    assert np.linalg.norm(dense.w - sparse.w) <= dense.w_error + sparse.w_error


def test_an_overlap_in_a_sample_is_one_of_all_rows():
    X, y, _ = clicks(4, 16)(np.random.default_rng(7))
    X = X.toarray() + np.random.default_rng(8).random((4000, 64))
    weights = qp.solve(qp.hard_margin(X, y)).infeasibility
    assert weights.min() >= 0 and weights.sum() == pytest.approx(1)
    np.testing.assert_allclose((weights * y) @ np.column_stack([X, np.ones(4000)]), 0, atol=1e-14)


@pytest.mark.filterwarnings("ignore::qpforms.errors.AccuracyWarning")
def test_an_exact_proof_that_would_not_end_in_time_is_not_begun(monkeypatch):
    X, y, _ = uneven_weights(np.random.default_rng(7))
    monkeypatch.setattr(overlap, "OPERATIONS_PER_BIT", 1e12)
    assert qp.solve(qp.hard_margin(X, y), time_limit=1000).status == "limit"
    assert qp.solve(qp.hard_margin(X, y)).status == "infeasible"


def test_no_matrix_is_factored_that_would_overrun_the_time_limit():
    X = one_hot(np.random.default_rng(9), 6000, 6, 1000)
    form = qp.one_class_c(X, 1).statement.task().form
    assert wide.factoring_cost(form, Clock(1)) == np.inf > wide.factoring_cost(form, Clock(100))


@pytest.mark.parametrize("name", ["one_class_c", "paired", "one_class_nu"])
def test_a_large_table_of_zeros(name):
    solution = qp.solve(qp.build(name, np.zeros((2000, 200)), 0.5))
    assert solution.status == "optimal" and not solution.w.any()

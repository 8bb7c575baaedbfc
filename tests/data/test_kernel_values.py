"""Every way to a Gaussian value or sum, against 200-bit arithmetic or plain differences."""

import os
import platform
import subprocess
import sys
from fractions import Fraction

import flint
import numpy as np
import pytest
import scipy.sparse
from campaign.truth import exact
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import qpforms as qp
from qpforms.data.kernels import values
from qpforms.data.kernels.matrix import Budget, KernelMatrix
from qpforms.data.kernels.tiles import Tiles
from qpforms.data.kernels.values import TiledRBFValues, values_for
from qpforms.numerics import precise, threads
from qpforms.numerics.arrays import EPS


@pytest.fixture(autouse=True)
def many_bits():
    with flint.ctx.workprec(200):
        yield


def true_values(A, B, gamma):
    distances = np.square(exact(A)[:, None] - exact(B)).sum(axis=2) * exact(gamma)[()]
    return np.vectorize(lambda e: flint.arb(-e).exp(), otypes=[object])(distances)


def misses(found, truth):
    """Of a vector of floats, or of a double-double."""
    return np.array([float(abs(e)) for e in exact(np.atleast_2d(found)).sum(axis=0) - truth])


def awkward(seed):
    rng = np.random.default_rng(seed)
    n, d = rng.choice([1, 2, 31, 33, 70]), rng.choice([1, 3, 64 if seed % 5 == 0 else 7])
    unit = 10.0 ** rng.integers(-20, 20)
    clusters = rng.choice([0, 1e8]) * rng.integers(0, 2, (n, 1))
    X = (rng.standard_t(3, (n, d)) + clusters + rng.choice([0, 1e9])) * unit
    gamma = 10.0 ** rng.choice([-12, -2, 0, 0, 1, 30]) / (d * unit**2)
    w = rng.normal(size=n) * 10.0 ** rng.uniform(-3, 3, n) * (rng.random(n) < 0.9)
    return X, gamma, w * 10.0 ** rng.integers(-60, 60)


@pytest.mark.parametrize("seed", range(24))
def test_tiled_sums_are_within_their_stated_errors(seed):
    X, gamma, w = awkward(seed)
    table = values_for(qp.RBF(gamma), X)
    assert isinstance(table, TiledRBFValues)
    truth = true_values(X, X, gamma) @ exact(w)
    size = np.abs(w).sum()

    product = KernelMatrix(table, np.ones(len(X)), Budget()).precise_times(w)
    assert (misses(product.values, truth) <= product.error).all()
    assert product.error.max() <= 1e-14 * size

    everything = np.arange(len(X))
    sharp = table.precise_sums(everything, everything, w)
    assert misses(sharp, truth).max() <= table.precise_error * size <= 1e-25 * size

    sums, absolute = table.sums(X, w)
    assert misses(sums, truth).max() <= 1e-14 * size
    assert_allclose(absolute, table.values(X) @ np.abs(w), rtol=1e-13)


@pytest.mark.parametrize(("n", "d", "density"), [(700, 2, 1), (20, 300, 1), (40, 300, 0.03)])
def test_precise_sums_of_long_wide_and_sparse_tables(n, d, density):
    rng = np.random.default_rng(0)
    X, w = scipy.sparse.random_array((n, d), density=density, rng=rng).tocsr(), rng.normal(size=n)
    found = values_for(qp.RBF(0.03), X).precise_sums(np.arange(3), np.arange(n), w)
    truth = true_values(X[:3].toarray(), X.toarray(), 0.03) @ exact(w)
    assert misses(found, truth).max() < 1e-25


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_power_of_two_is_good_to_two_ulps(dtype):
    x = (np.arange(2048) / 256).astype(dtype)  # whose squares are exact
    found = Tiles(x[:, None], 1.0).sums(np.zeros((1, 1), dtype), np.ones(1, dtype))[0]
    truth = np.array([flint.arb(2) ** -(e * e) for e in exact(x.astype(np.float64))])
    assert (misses(found, truth) <= 2 * np.finfo(dtype).eps * found).all()


@pytest.mark.parametrize("n", [1, 7, 32, 45])
def test_tiles_write_nothing_beyond_their_rows_and_columns(n):
    X = np.random.default_rng(n).normal(size=(n, 3))
    out = np.full((2 * n, n + 40), -1.0)
    expected = out.copy()
    expected[::2, :n] = np.exp2(-cdist(X, X, "sqeuclidean"))
    Tiles(X, 1.0).fill(X, out, 2 * np.arange(n))
    assert_allclose(out, expected, rtol=1e-13)


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("d", "density"), [(4, 1), (20, 0.5), (70, 1), (400, 0.02)])
def test_blocks_and_products_with_some_rows_cached(monkeypatch, d, density, store):
    monkeypatch.setattr(values, "PIECE_ENTRIES", 500)
    rng = np.random.default_rng(d)
    X = scipy.sparse.random_array((150, d), density=density, rng=rng).toarray()
    X[::3, 0] += 1e5  # so that inner products lose the distances of neighbours
    K = np.exp(-0.3 * cdist(X, X, "sqeuclidean"))
    matrix = KernelMatrix(values_for(qp.RBF(0.3), store(X)), np.ones(150), Budget(60_000))
    for _ in range(3):
        w = rng.normal(size=150) * (rng.random(150) < 0.4)
        assert_allclose(matrix.precise_times(w).values[0], K @ w, atol=1e-12)
        index, signs = rng.integers(0, 150, 77), rng.choice([-1.0, 1.0], 77)
        out = np.full((78, 78), np.nan)
        matrix.gram(index, signs, out)
        assert_allclose(out[:77, :77], K[np.ix_(index, index)] * np.outer(signs, signs), atol=1e-13)


@pytest.mark.parametrize("d", [5, 70])
def test_threads_change_no_digit(monkeypatch, d):
    monkeypatch.setattr(threads, "WORK_PER_SLICE", 2000)
    monkeypatch.setattr(values, "PIECE_ENTRIES", 5000)
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(400, d)), rng.normal(size=400)
    products = []
    for count in (1, 3):
        with threadpool_limits(count):
            matrix = KernelMatrix(values_for(qp.RBF(1 / d), X), np.ones(400), Budget())
            products.append(matrix.times(w))
    assert_array_equal(*products)


def test_an_error_in_one_slice_reaches_the_caller_and_stops_the_rest():
    done = []

    def job(part):
        done.append(part)
        raise MemoryError

    with threadpool_limits(2), pytest.raises(MemoryError):
        threads.share(job, 1000, 1e12)
    assert len(done) <= 2


def test_a_product_by_halves_has_an_exact_error():
    rng = np.random.default_rng(0)
    for a, b, c in (rng.normal(size=(500, 3)) * 10.0 ** rng.integers(-80, 80, (500, 3))).tolist():
        product = Fraction(a) * Fraction(b)
        assert Fraction(precise._fma_by_halves(a, b, -(a * b))) == product - Fraction(a * b)
        total = product + Fraction(c)
        miss = abs(Fraction(precise._fma_by_halves(a, b, c)) - total)
        assert miss <= EPS / 2 * abs(total) + EPS**2 * abs(product)


WITHOUT_FMA = """
import numpy as np
from qpforms.data.kernels import tiles
from qpforms.numerics import precise
x = np.array([[1 + 2.0**-30], [0.0]])
assert precise.times(x, x).ravel().tolist() == [1 + 2.0**-29, 2.0**-60]
sums = tiles.Tiles(np.array([[0.5], [3.0]]), 1.0).sums(np.zeros((1, 1)), np.ones(1))
assert np.allclose(sums[0], [2**-0.25, 2**-9], rtol=1e-15, atol=0)
for loop in precise._multiply, tiles._sums:
    assert not any("@llvm.fma." in code for code in loop.inspect_llvm().values())
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="others all have FMA")
def test_a_processor_without_fma_never_calls_the_library_for_it(tmp_path):
    target = {
        "NUMBA_CPU_NAME": "x86-64",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    subprocess.run([sys.executable, "-c", WITHOUT_FMA], env=os.environ | target, check=True)

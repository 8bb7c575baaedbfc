"""Exact inner products among the caller's points. A vector is Σ coef_i·φ(x_i)."""

from typing import Any

import flint
import numpy as np

from qpforms.data import inputs
from qpforms.data.data import Data
from qpforms.data.kernels.functions import RBF, Polynomial
from qpforms.data.unrounded import UnroundedRows
from qpforms.errors import InputError
from qpforms.numerics import integers, rationals
from qpforms.numerics.arrays import Index, dense
from qpforms.numerics.rationals import Rationals, integer_matrix

MAX_EXACT_ENTRIES = 1_000_000
MAX_KERNEL_ROWS = 2000
MAX_BITS = 4000  # of an inner product, over the denominator that all share


def refuse(reason: str) -> InputError:
    return InputError(f"exact=True {reason}. Without it, the answer has a proven error bound.")


class Space:
    """k(x_i, x_j) = unit·(gain·<X_i, X_j> + shift)^degree, where all but the unit are integers."""

    def __init__(self, data: Data) -> None:
        require_supported(data.kernel)
        _require_small(data)
        points = data.points
        kernel = data.kernel or Polynomial(1)
        assert isinstance(kernel, Polynomial)
        given = points.fractions() if isinstance(points, UnroundedRows) else dense(points.X)
        self.n = points.n
        self.linear = data.kernel is None
        self.degree = kernel.degree
        self.weights = rationals.of_array(
            data.weights if data.exact_weights is None else data.exact_weights
        )
        if np.count_nonzero(self.weights) != np.count_nonzero(data.weights):
            raise InputError(f"weights must be zero or at least {inputs.SMALLEST:g}.")
        self.X, self.denominator = _over_one_denominator(given.reshape(points.n, points.d))
        self._X = integer_matrix(self.X)

        gain = rationals.of_number(kernel.gamma) / self.denominator**2
        shift = rationals.of_number(kernel.coef0)
        common = gain.q.lcm(shift.q)
        self.gain = (gain * common).p
        self.shift = (shift * common).p
        self.unit = flint.fmpq(1, common**self.degree)
        largest = self.gain * max(self.X.max(), -self.X.min()) ** 2 + self.shift
        self.bits = self.degree * largest.bit_length()
        _require_short(self.bits)
        self._columns: dict[int, Rationals] = {}

    def gram(self, index: Index) -> Rationals:
        """The inner products among some points, in units of `unit`."""
        rows = integer_matrix(self.X[index])
        return self._kernel(rows * rows.transpose())

    def squares(self) -> Rationals:
        """Each point's inner product with itself."""
        products = integer_matrix((self.X * self.X).sum(axis=1)[:, None])
        return self._kernel(products)[:, 0] * self.unit

    def scores(self, coef: Rationals) -> Rationals:
        """The inner product of a vector with every point."""
        support = np.flatnonzero(coef)
        if not len(support):
            return rationals.zeros(self.n)
        if self.linear:
            whole, denominator = rationals.matrix(coef[None, :]).numer_denom()
            products = self._X * (whole * self._X).transpose()
        else:
            whole, denominator = rationals.matrix(coef[support, None]).numer_denom()
            columns = np.column_stack([self._column(i) for i in support.tolist()])
            products = integer_matrix(columns) * whole
        return rationals.vector(products.entries()) * (self.unit / denominator)

    def coordinates(self, coef: Rationals) -> Rationals:
        """A vector's entries, when there is no kernel."""
        whole, denominator = rationals.matrix(coef[None, :]).numer_denom()
        unit = flint.fmpq(1, denominator * self.denominator)
        return rationals.vector((whole * self._X).entries()) * unit

    def _column(self, i: int) -> Rationals:
        if i not in self._columns:
            self._columns[i] = self._kernel(self._X * integer_matrix(self.X[i, :, None]))[:, 0]
        return self._columns[i]

    def _kernel(self, products: Any) -> Rationals:
        values = rationals.entries(products)
        return values if self.linear else (values * self.gain + self.shift) ** self.degree


def _over_one_denominator(X: Any) -> tuple[Any, Any]:
    """Integers, and the denominator that makes them X."""
    if X.dtype != object:
        odd, exponents = integers.split(X)
        least = min(int(exponents.min()), 0)
        _require_short(2 * (int(np.frexp(np.abs(X).max())[1]) - least - 1))
        return odd.astype(object) << (exponents - least).astype(object), 2**-least
    values = rationals.of_array(X)
    denominator = flint.fmpz(1)
    for other in {value.q for value in values}:
        denominator = denominator.lcm(other)
        _require_short(2 * denominator.bit_length())
    whole = rationals.vector([value.p * (denominator // value.q) for value in values])
    return whole.reshape(X.shape), denominator


def require_supported(kernel: Any) -> None:
    if isinstance(kernel, RBF):
        raise refuse("cannot take an RBF kernel, whose values are irrational")
    if not isinstance(kernel, Polynomial | None):
        raise refuse(
            "takes only linear programs and Polynomial kernels: a precomputed or callable Gram "
            "matrix is already rounded, and so need not be positive semidefinite exactly"
        )


def _require_small(data: Data) -> None:
    n, d = data.points.n, data.points.d
    if n * d > MAX_EXACT_ENTRIES:
        raise refuse(f"takes at most {MAX_EXACT_ENTRIES:,} entries of X, not {n:,} × {d:,}")
    if data.kernel is not None and n > MAX_KERNEL_ROWS:
        raise refuse(f"takes at most {MAX_KERNEL_ROWS:,} rows with a kernel, not {n:,}")


def _require_short(bits: int) -> None:
    if bits > MAX_BITS:
        raise refuse(
            f"takes inner products of at most {MAX_BITS:,} bits over a common denominator, "
            f"but these need {bits:,} or more"
        )

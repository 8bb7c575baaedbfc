"""Support vector regression as scikit-learn regressors."""

from __future__ import annotations

from abc import ABCMeta, abstractmethod
from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from qpforms.data import inputs
from qpforms.data.kernels.functions import Kernel
from qpforms.data.types import TableLike
from qpforms.estimators.base import BaseSVM, flat_y, read_positive_nu
from qpforms.form.programs import TABLE, Program
from qpforms.form.task import Task
from qpforms.naming import public
from qpforms.numerics.arrays import Array
from qpforms.results.solution import warn_unless_certified


class BaseRegressor(RegressorMixin, BaseSVM, metaclass=ABCMeta):
    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Solve the program.

        Parameters
        ----------
        X : table, shape (n, d)
        y : array_like, shape (n,)
            The targets.
        sample_weight : array_like, shape (n,), optional
            A weight of k is the row repeated k times.

        Returns
        -------
        self
        """
        warm = self._start()
        program, parameters = self._program()
        data = self._read(X, flat_y(y), sample_weight, regression=True)
        task = Task.at(program, data, parameters)
        solution = self._solve(task, self._kernel(data), warm, self._settings())
        self._keep(solution, data, 1.0)
        warn_unless_certified(solution)
        return self

    def predict(self, X: TableLike) -> Array:
        """The value <w, φ(x)> + b of each row.

        Parameters
        ----------
        X : table, shape (rows, n_features_in_)

        Returns
        -------
        ndarray, shape (rows,)
        """
        return self._scores(X)

    @abstractmethod
    def _program(self) -> tuple[Program, dict[str, float]]:
        """The program, and its parameters by name."""


@public
class SVR(BaseRegressor):
    """`svr` in place of `sklearn.svm.SVR`, solved with a certificate.

    Parameters
    ----------
    C : float, default 1
        The cost of a unit of error beyond the tube. Positive.
    epsilon : float, default 0.1
        Half the width of the tube within which an error costs nothing. At least 0.
    kernel : str, kernel or callable, default "rbf"
        "linear", "rbf", "poly", "precomputed", a qpforms kernel or a function k(A, B).
    gamma, degree, coef0, tol, cache_size, time_limit, warm_start
        As in `SoftMarginSVM`. `tol` is the relative gap to prove.

    Attributes
    ----------
    solution_ : Solution
        The certificate, and each row's residual and multipliers.
    intercept_, dual_coef_, support_, n_support_ : ndarray
        With scikit-learn's shapes, order, signs and scaling.
    n_iter_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        If X was a dataframe.

    Examples
    --------
    >>> model = SVR(C=10, epsilon=1, kernel="linear").fit([[0], [1], [2]], [0, 2, 4])
    >>> model.coef_, model.intercept_, model.support_, model.solution_.status
    (array([[1.]]), array([1.]), array([0, 2]), 'optimal')
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        epsilon: float = 0.1,
        kernel: str | Kernel | None = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-8,
        cache_size: float = 2000,
        time_limit: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.cache_size = cache_size
        self.time_limit = time_limit
        self.warm_start = warm_start

    def _program(self) -> tuple[Program, dict[str, float]]:
        parameters = {"C": inputs.read_cost(self.C), "epsilon": inputs.read_epsilon(self.epsilon)}
        return TABLE["svr"], parameters


@public
class NuSVR(BaseRegressor):
    """`nu_svr` in place of `sklearn.svm.NuSVR`, solved with a certificate.

    It chooses its own tube, whose half width is `solution_.epsilon`.

    Parameters
    ----------
    nu : float, default 0.5
        Positive, and at most 1. It bounds from above the share of rows outside the tube, and from
        below the share of support vectors.
    C : float, default 1
        The cost of a unit of error beyond the tube. Positive.
    kernel : str, kernel or callable, default "rbf"
        "linear", "rbf", "poly", "precomputed", a qpforms kernel or a function k(A, B).
    gamma, degree, coef0, tol, cache_size, time_limit, warm_start
        As in `SoftMarginSVM`. `tol` is the relative gap to prove.

    Attributes
    ----------
    solution_ : Solution
        The certificate, and each row's residual and multipliers.
    intercept_, dual_coef_, support_, n_support_ : ndarray
        With scikit-learn's shapes, order, signs and scaling.
    n_iter_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        If X was a dataframe.

    Examples
    --------
    >>> model = NuSVR(C=10, kernel="linear").fit([[0], [1], [2]], [0, 2, 4])
    >>> model.coef_, model.solution_.epsilon
    (array([[2.]]), 0.0)
    """

    def __init__(
        self,
        nu: float = 0.5,
        *,
        C: float = 1.0,
        kernel: str | Kernel | None = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-8,
        cache_size: float = 2000,
        time_limit: float | None = None,
        warm_start: bool = False,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.cache_size = cache_size
        self.time_limit = time_limit
        self.warm_start = warm_start

    def _program(self) -> tuple[Program, dict[str, float]]:
        return TABLE["nu_svr"], {"C": inputs.read_cost(self.C), "nu": read_positive_nu(self.nu)}

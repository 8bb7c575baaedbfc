"""The one-class SVM and SVDD as scikit-learn outlier detectors."""

from __future__ import annotations

from abc import ABCMeta, abstractmethod
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OutlierMixin

from qpforms.data import inputs
from qpforms.data.data import Data
from qpforms.data.kernels.functions import Kernel
from qpforms.data.types import TableLike
from qpforms.errors import InputError
from qpforms.estimators.base import BaseSVM
from qpforms.form.programs import TABLE, Program
from qpforms.form.task import Task
from qpforms.naming import public
from qpforms.numerics.arrays import Array
from qpforms.results.solution import Solution, warn_unless_certified


class BaseDetector(OutlierMixin, BaseSVM, metaclass=ABCMeta):
    _program: ClassVar[Program]
    offset_: Array

    def __init__(
        self,
        nu: float = 0.5,
        *,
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
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.cache_size = cache_size
        self.time_limit = time_limit
        self.warm_start = warm_start

    def fit(self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Solve the program.

        Parameters
        ----------
        X : table, shape (n, d)
            For a linear `OneClassSVM` it may be a Dask collection or a large memmap.
        y : ignored
        sample_weight : array_like, shape (n,), optional
            A weight of k is the row repeated k times.

        Returns
        -------
        self
        """
        warm = self._start()
        nu = inputs.read_nu(self.nu)
        if self._fits_in_blocks(X, self._program):
            survey = self._survey(X, None, sample_weight, labelled=False)
            data = None
            total_weight = survey.total[0]
            solution = self._solve_blocks(survey, self._program, nu)
        else:
            data = self._read(X, None, sample_weight)
            total_weight = data.weights.sum()
            task = Task(self._program, data, nu)
            solution = self._solve(task, self._kernel(data), warm, self._settings())
        self._keep_detector(solution, data, float(total_weight))
        warn_unless_certified(solution)
        return self

    def decision_function(self, X: TableLike) -> Array:
        """The score of each row, which is negative for an outlier. Within rounding of 0 it is 0.

        Parameters
        ----------
        X : table, shape (rows, n_features_in_)

        Returns
        -------
        ndarray, shape (rows,)
        """
        return self._scores(X)

    def score_samples(self, X: TableLike) -> Array:
        """The score of each row before `offset_` is taken off.

        Parameters
        ----------
        X : table, shape (rows, n_features_in_)

        Returns
        -------
        ndarray, shape (rows,)
        """
        return self.decision_function(X) + self.offset_

    def predict(self, X: TableLike) -> NDArray[np.int_]:
        """−1 for an outlier, and +1 for a row inside or on the boundary.

        Parameters
        ----------
        X : table, shape (rows, n_features_in_)

        Returns
        -------
        ndarray, shape (rows,)
        """
        return np.where(self._rough_scores(X) >= 0, 1, -1)

    @abstractmethod
    def _keep_detector(self, solution: Solution, data: Data | None, total_weight: float) -> None:
        """Set the attributes, `offset_` among them."""


@public
class OneClassSVM(BaseDetector):
    """Program (1) in place of `sklearn.svm.OneClassSVM`, solved with a certificate.

    Scores and attributes are in scikit-learn's scaling, which is νn times the papers'. At ν = 0
    they are in the papers'.

    Parameters
    ----------
    nu : float, default 0.5
        From 0 to 1, ends included. It bounds the share of training rows that are flagged.
    kernel : str, kernel or callable, default "rbf"
        "linear", "rbf", "poly", "precomputed", a qpforms kernel or a function k(A, B).
    gamma : float, "scale" or "auto", default "scale"
        As in scikit-learn, but "scale" weights the variance by `sample_weight`.
    degree : int, default 3
        Of the polynomial kernel.
    coef0 : float, default 0
        Its constant, at least 0.
    tol : float, default 1e-8
        The relative gap to prove. A fit that cannot prove it gives an `AccuracyWarning`.
    cache_size : float, default 2000
        The most MiB of kernel values to hold.
    time_limit : float, optional
        In seconds. It takes the place of `max_iter`.
    warm_start : bool, default False
        Start from the last fit's solution, if the number of rows is the same.

    Attributes
    ----------
    solution_ : Solution
        The certificate, and the values in the papers' scaling.
    intercept_, dual_coef_, support_, n_support_ : ndarray
        With scikit-learn's shapes, order, signs and scaling.
    n_iter_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        If X was a dataframe.
    offset_ : ndarray, shape (1,)
        The threshold on `score_samples`.

    Examples
    --------
    >>> model = OneClassSVM(nu=0.5, kernel="linear").fit([[1], [2], [5], [6]])
    >>> model.coef_, model.solution_.w, model.predict([[1], [6]])
    (array([[3.]]), array([1.5]), array([-1,  1]))
    """

    _program = TABLE["one_class_nu"]

    def _keep_detector(self, solution: Solution, data: Data | None, total_weight: float) -> None:
        nu = solution.parameters["nu"]
        if solution.degenerate:
            raise InputError(
                f"The one-class SVM is degenerate on this X at nu={nu:g}: w = 0, so no classifier "
                "exists. The origin lies amid the data, as it does after StandardScaler. Use SVDD, "
                "kernel='rbf', raw or MinMaxScaler data, or a nu above qpforms.nu_threshold(X)."
            )
        self._keep(solution, data, nu * total_weight or 1.0)
        self.offset_ = -self.intercept_


@public
class SVDD(BaseDetector):
    """`svdd` as an outlier detector: a small ball that holds most rows, with a certificate.

    Unlike `OneClassSVM`, it does not depend on where the origin is. A row at the distance r from
    the centre has `score_samples` −½r², and `decision_function` ½(radius² − r²).

    Parameters
    ----------
    nu : float, default 0.5
        From 0 to 1, ends included. It bounds the share of training rows that are flagged.
    kernel : str, kernel or callable, default "rbf"
        "linear", "rbf", "poly", a qpforms kernel or a function k(A, B). With "precomputed", new
        rows can be scored only if k(x, x) is constant.
    gamma, degree, coef0, tol, cache_size, time_limit, warm_start
        As in `OneClassSVM`. `tol` is the relative gap to prove.

    Attributes
    ----------
    solution_ : Solution
        The certificate, and each row's results.
    radius_ : float
        Of the ball, whose centre is `coef_[0]` with a linear kernel.
    offset_ : ndarray, shape (1,)
        The threshold on `score_samples`, which is −½·radius².
    dual_coef_, intercept_, support_, n_support_ : ndarray
        α, which sums to 1, −ρ, and the support rows, in the shapes of `OneClassSVM`.
    n_iter_, n_features_in_ : int
    feature_names_in_ : ndarray of str
        If X was a dataframe.

    Examples
    --------
    >>> model = SVDD(nu=0, kernel="linear").fit([[-1], [0], [3]])
    >>> model.coef_, model.radius_, model.predict([[2], [4]])
    (array([[1.]]), 2.0, array([ 1, -1]))
    """

    _program = TABLE["svdd"]

    def _keep_detector(self, solution: Solution, data: Data | None, total_weight: float) -> None:
        assert solution.radius is not None
        self._keep(solution, data, 1.0)
        self.radius_ = solution.radius
        self.offset_ = np.array([-(solution.radius**2) / 2])

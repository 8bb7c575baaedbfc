"""The one-class SVM as a scikit-learn outlier detector."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OutlierMixin

from qpforms.blocks.survey import Survey
from qpforms.data import inputs
from qpforms.data.data import Data
from qpforms.data.kernels.functions import Kernel
from qpforms.data.types import TableLike
from qpforms.errors import InputError
from qpforms.estimators.base import BaseSVM, read_sample_weight
from qpforms.form.programs import TABLE
from qpforms.form.task import Task
from qpforms.naming import public
from qpforms.numerics.arrays import Array
from qpforms.results.solution import warn_unless_certified


@public
class OneClassSVM(OutlierMixin, BaseSVM):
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
            With a linear kernel it may be a Dask collection or a large memmap.
        y : ignored
        sample_weight : array_like, shape (n,), optional
            A weight of k is the row repeated k times.

        Returns
        -------
        self
        """
        warm = self._start()
        nu = inputs.read_nu(self.nu)
        program = TABLE["one_class_nu"]
        if self._fits_in_blocks(X):
            survey = Survey.of(self._source(X, None, sample_weight, reset=True), labelled=False)
            data = None
            total_weight = survey.total[0]
            solution = self._solve_blocks(survey, program, nu)
        else:
            X = self._table(X, reset=True)
            data = Data.read(
                X, None, read_sample_weight(sample_weight, X), labelled=False, copy=False
            )
            total_weight = data.weights.sum()
            solution = self._solve(Task(program, data, nu), self._kernel(data), warm)
        if solution.degenerate:
            raise InputError(
                f"The one-class SVM is degenerate on this X at nu={nu:g}: w = 0, so no classifier "
                "exists. The origin lies amid the data, as it does after StandardScaler. Use "
                "kernel='rbf', or raw or MinMaxScaler data, or a nu above qpforms.nu_threshold(X)."
            )
        self._keep(solution, data, nu * float(total_weight) or 1.0)
        self.offset_ = -self.intercept_
        warn_unless_certified(solution)
        return self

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

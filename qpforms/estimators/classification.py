"""The soft margin and ν-SVC as scikit-learn classifiers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import numpy as np

from qpforms.data import inputs
from qpforms.data.kernels.functions import Kernel
from qpforms.errors import InputError, NotSeparable
from qpforms.estimators.base import read_flag, read_positive_nu
from qpforms.estimators.base_classifier import BaseClassifier
from qpforms.estimators.classes import Labelled
from qpforms.estimators.pair_results import Labels
from qpforms.form.programs import TABLE, Program, two_class_program
from qpforms.form.task import NU_ROUNDING
from qpforms.naming import public
from qpforms.numerics.arrays import EPS
from qpforms.results.solution import Solution, Status


@public
class SoftMarginSVM(BaseClassifier):
    """Program (3) as a classifier, solved with a certificate for each pair of classes.

    Parameters
    ----------
    C : float, default 1
        The cost of slack. Infinity is the hard margin.
    kernel : str, kernel or callable, default "linear"
        "linear", "rbf", "poly", "precomputed", a qpforms kernel or a function k(A, B).
    gamma : float, "scale" or "auto", default "scale"
        As in scikit-learn, but "scale" weights the variance by `sample_weight`.
    degree : int, default 3
        Of the polynomial kernel.
    coef0 : float, default 0
        Its constant, at least 0.
    fit_intercept : bool, default True
        False fixes b = 0. b is never penalised.
    class_weight : dict or "balanced", optional
        A positive factor for each class's weights.
    decision_function_shape : {"ovr", "ovo"}, default "ovr"
        With more than two classes: a score for each class, or for each pair.
    break_ties : bool, default False
        Whether the scores decide among classes with equal votes. Otherwise the first wins.
    tol : float, default 1e-8
        The relative gap to prove. A fit that cannot prove it gives an `AccuracyWarning`.
    cache_size : float, default 2000
        The most MiB of kernel values to hold.
    time_limit : float, optional
        In seconds, for the whole fit. It takes the place of `max_iter`.
    warm_start : bool, default False
        Start from the last fit's solution, if the number of rows is the same.
    random_state : object, optional
        It has no effect, as no result depends on chance. Code for scikit-learn often passes one.

    Attributes
    ----------
    solutions_ : mapping
        For each pair of labels, the certificate and the values in the papers' scaling. With more
        than two classes, a pair keeps the results of its support rows only.
    solution_ : Solution
        With two classes, the only one.
    intercept_, dual_coef_, support_, n_support_ : ndarray
        With scikit-learn's shapes, order, signs and scaling.
    n_iter_ : int, or ndarray with a count for each pair of more than two classes
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        If X was a dataframe.
    classes_, class_weight_ : ndarray, shape (classes,)

    Examples
    --------
    >>> model = SoftMarginSVM().fit([[0], [1], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.coef_, model.intercept_, model.support_, model.solution_.status
    (array([[1.]]), array([-2.]), array([1, 2]), 'optimal')
    """

    _lists_one_count = False

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str | Kernel | None = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Mapping[object, float] | str | None = None,
        decision_function_shape: Literal["ovr", "ovo"] = "ovr",
        break_ties: bool = False,
        tol: float = 1e-8,
        cache_size: float = 2000,
        time_limit: float | None = None,
        warm_start: bool = False,
        random_state: object = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.tol = tol
        self.cache_size = cache_size
        self.time_limit = time_limit
        self.warm_start = warm_start
        self.random_state = random_state

    def _program(self) -> tuple[Program, float]:
        C = np.inf if inputs.read_scalar(self.C, "C") == np.inf else inputs.read_cost(self.C)
        return two_class_program(C, offset=read_flag(self.fit_intercept, "fit_intercept")), C

    def _scale_of(self, solution: Solution, labels: Labels) -> float:
        if solution.status == Status.INFEASIBLE:
            raise NotSeparable(
                f"C=inf needs separable classes, and {_both(labels)} are not. Use a finite C."
            )
        if np.isnan(solution.objective):
            raise InputError(
                f"No hard margin was found between {_both(labels)}, nor proven impossible. "
                f"{solution.advice or 'Use a finite C.'}"
            )
        return 1.0


@public
class SVC(SoftMarginSVM):
    """`SoftMarginSVM` with scikit-learn's default kernel, in place of `sklearn.svm.SVC`.

    Parameters
    ----------
    C : float, default 1
        The cost of slack. Infinity is the hard margin.
    kernel : str, kernel or callable, default "rbf"
        "linear", "rbf", "poly", "precomputed", a qpforms kernel or a function k(A, B).
    gamma, degree, coef0, fit_intercept, class_weight, decision_function_shape, break_ties
        As in `SoftMarginSVM`.
    tol, cache_size, time_limit, warm_start, random_state
        Likewise. `tol` is the relative gap to prove.

    Attributes
    ----------
    solutions_, solution_, intercept_, dual_coef_, support_, n_support_, classes_, class_weight_
        As in `SoftMarginSVM`.
    n_iter_ : ndarray, shape (pairs,)

    Examples
    --------
    >>> model = SVC().fit([[0], [1], [4], [5], [8], [9]], ["a", "a", "b", "b", "c", "c"])
    >>> model.predict([[0.5], [7.5]]).tolist(), model.solutions_["a", "c"].status
    (['a', 'c'], 'optimal')
    """

    _lists_one_count = True

    def __init__(
        self,
        C: float = 1.0,
        *,
        kernel: str | Kernel | None = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        fit_intercept: bool = True,
        class_weight: Mapping[object, float] | str | None = None,
        decision_function_shape: Literal["ovr", "ovo"] = "ovr",
        break_ties: bool = False,
        tol: float = 1e-8,
        cache_size: float = 2000,
        time_limit: float | None = None,
        warm_start: bool = False,
        random_state: object = None,
    ) -> None:
        super().__init__(
            C,
            kernel=kernel,
            gamma=gamma,
            degree=degree,
            coef0=coef0,
            fit_intercept=fit_intercept,
            class_weight=class_weight,
            decision_function_shape=decision_function_shape,
            break_ties=break_ties,
            tol=tol,
            cache_size=cache_size,
            time_limit=time_limit,
            warm_start=warm_start,
            random_state=random_state,
        )


@public
class NuSVC(BaseClassifier):
    """`nu_svc` in place of `sklearn.svm.NuSVC`, solved with a certificate for each pair of classes.

    Scores and attributes are in scikit-learn's scaling, which is the papers' divided by ρ.

    Parameters
    ----------
    nu : float, default 0.5
        In each pair, it bounds from above the share of rows inside the margin, and from below
        the share of support vectors. It is positive, and at most twice the smaller class's share.
    kernel : str, kernel or callable, default "rbf"
        "linear", "rbf", "poly", "precomputed", a qpforms kernel or a function k(A, B).
    class_weight : dict or "balanced", optional
        A positive factor for each class's weights. "balanced" allows every ν up to 1.
    gamma, degree, coef0, decision_function_shape, break_ties
        As in `SoftMarginSVM`.
    tol, cache_size, time_limit, warm_start, random_state
        Likewise. `tol` is the relative gap to prove.

    Attributes
    ----------
    solutions_, solution_, intercept_, dual_coef_, support_, n_support_, classes_, class_weight_
        As in `SoftMarginSVM`.
    n_iter_ : ndarray, shape (pairs,)

    Examples
    --------
    >>> model = NuSVC(nu=0.25, kernel="linear").fit([[0], [1], [3], [4]], [0, 0, 1, 1])
    >>> model.coef_, model.solution_.w, model.solution_.rho
    (array([[1.]]), array([0.25]), 0.25)
    """

    def __init__(
        self,
        nu: float = 0.5,
        *,
        kernel: str | Kernel | None = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: Mapping[object, float] | str | None = None,
        decision_function_shape: Literal["ovr", "ovo"] = "ovr",
        break_ties: bool = False,
        tol: float = 1e-8,
        cache_size: float = 2000,
        time_limit: float | None = None,
        warm_start: bool = False,
        random_state: object = None,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.tol = tol
        self.cache_size = cache_size
        self.time_limit = time_limit
        self.warm_start = warm_start
        self.random_state = random_state

    def _program(self) -> tuple[Program, float]:
        return TABLE["nu_svc"], read_positive_nu(self.nu)

    def _require_feasible(self, labelled: Labelled) -> None:
        """The least even pair sets the limit for all."""
        totals = labelled.totals
        lightest, heaviest = np.argsort(totals)[[0, -1]]
        largest = float(2 * totals[lightest] / (totals[lightest] + totals[heaviest]))
        # These sums are rounded, so a ν that is near the limit is left for each pair to judge.
        rounding = max(NU_ROUNDING, len(labelled.codes) * EPS)
        if (nu := read_positive_nu(self.nu)) > largest * (1 + rounding):
            labels = tuple(labelled.classes[[lightest, heaviest]].tolist())
            raise InputError(
                f"nu is infeasible: {nu:g} is too large for the classes {_both(labels)}. It can be "
                f"at most {largest}, which is twice the first one's share of their weight. Lower "
                "nu, or pass class_weight='balanced'."
            )

    def _scale_of(self, solution: Solution, labels: Labels) -> float:
        assert solution.rho is not None
        if solution.rho > 0 and not solution.degenerate:
            return 1 / solution.rho
        advice = solution.advice or "Raise nu."
        if solution.status == Status.LIMIT:
            advice = "The time ran out first. Raise time_limit."
        raise InputError(
            f"NuSVC found no margin between the classes {_both(labels)} at nu={self.nu:g}, so no "
            f"classifier exists. {advice}"
        )


def _both(labels: Labels) -> str:
    return " and ".join(map(repr, labels))

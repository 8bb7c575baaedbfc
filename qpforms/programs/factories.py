"""A factory for each named program. They copy their arguments; `literal` has their expressions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from types import MappingProxyType

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike, NDArray

from qpforms.data.data import Data
from qpforms.data.kernels.functions import Kernel
from qpforms.data.types import Number, TableLike
from qpforms.errors import InputError
from qpforms.form.programs import find_program
from qpforms.numerics.arrays import Matrix
from qpforms.programs.problem import Problem
from qpforms.programs.statement import Statement


def one_class_nu(
    X: TableLike,
    nu: Number | cp.Parameter,
    *,
    weights: ArrayLike | None = None,
    kernel: Kernel | None = None,
) -> Problem:
    """Program (1): the one-class SVM, with classifier sign(<w, x> − ρ).

    ::

        minimise    ½|w|² + 1/(νS) Σ s_i ξ_i − ρ,   where S = Σ s_i
        subject to  <w, x_i> ≥ ρ − ξ_i,   ξ_i ≥ 0

    ρ is left free: the printed ρ > 0 changes no optimum, and has none when w = 0.

    Parameters
    ----------
    X : table, shape (n, d)
        An array, nested lists, a SciPy sparse matrix or a dataframe. A 1-D X is one column.
    nu : number or cvxpy.Parameter
        From 0 to 1. It bounds from above the share of rows that are flagged, and from below the
        share of support vectors. At 0 this is the limit without slack; a Parameter cannot be 0.
    weights : array_like, shape (n,), optional
        The s_i, by default 1. A weight of k is the row repeated k times.
    kernel : RBF, Polynomial, Precomputed or callable, optional
        Puts φ(x) in the place of x.

    Returns
    -------
    Problem
        In the variables `w`, `rho` and `xi`. The constraints are labelled `margin` and `slack`,
        with the multipliers α ≥ 0 and β ≥ 0; w = Σ α_i x_i and Σ α_i = 1.

    Examples
    --------
    >>> float(one_class_nu([1, 2, 3, 4], nu=0.5).solve())
    -1.125
    """
    return Problem(Statement.read("one_class_nu", X, None, weights, kernel, nu=nu))


def one_class_c(
    X: TableLike,
    C: Number | cp.Parameter,
    *,
    weights: ArrayLike | None = None,
    kernel: Kernel | None = None,
) -> Problem:
    """Program (2): the one-class SVM with a cost C, with classifier sign(<w, x> − 1).

    ::

        minimise    ½|w|² + C Σ s_i ξ_i
        subject to  <w, x_i> ≥ 1 − ξ_i,   ξ_i ≥ 0

    Parameters
    ----------
    X : table, shape (n, d)
        An array, nested lists, a SciPy sparse matrix or a dataframe. A 1-D X is one column.
    C : number or cvxpy.Parameter
        The cost of a unit of slack. Positive.
    weights : array_like, shape (n,), optional
        The s_i, by default 1. A weight of k is the row repeated k times.
    kernel : RBF, Polynomial, Precomputed or callable, optional
        Puts φ(x) in the place of x.

    Returns
    -------
    Problem
        In the variables `w` and `xi`. The constraints are labelled `margin` and `slack`, with the
        multipliers α ≥ 0 and β ≥ 0; w = Σ α_i x_i.

    Examples
    --------
    >>> float(one_class_c([1, 2], C=1).solve())
    0.5
    """
    return Problem(Statement.read("one_class_c", X, None, weights, kernel, C=C))


def soft_margin(
    X: TableLike,
    y: ArrayLike,
    C: Number | cp.Parameter,
    *,
    weights: ArrayLike | None = None,
    kernel: Kernel | None = None,
) -> Problem:
    """Program (3), the lecture's 31.7: the soft margin, with classifier sign(<w, x> + b).

    ::

        minimise    ½|w|² + C Σ s_i ξ_i
        subject to  y_i (<w, x_i> + b) ≥ 1 − ξ_i,   ξ_i ≥ 0

    Parameters
    ----------
    X : table, shape (n, d)
        An array, nested lists, a SciPy sparse matrix or a dataframe. A 1-D X is one column.
    y : array_like, shape (n,)
        Any two labels. The larger in sort order is +1.
    C : number or cvxpy.Parameter
        The cost of a unit of slack. Positive.
    weights : array_like, shape (n,), optional
        The s_i, by default 1. A weight of k is the row repeated k times.
    kernel : RBF, Polynomial, Precomputed or callable, optional
        Puts φ(x) in the place of x.

    Returns
    -------
    Problem
        In the variables `w`, `b` and `xi`. The constraints are labelled `margin` and `slack`, with
        the multipliers α ≥ 0 and β ≥ 0; w = Σ α_i y_i x_i and Σ α_i y_i = 0.

    Examples
    --------
    >>> problem = soft_margin([0, 1, 3, 4], ["no", "no", "yes", "yes"], C=1)
    >>> float(problem.solve()), problem.constraints[0].dual_value
    (0.5, array([0. , 0.5, 0.5, 0. ]))
    """
    return Problem(Statement.read("soft_margin", X, y, weights, kernel, C=C))


def hard_margin(
    X: TableLike, y: ArrayLike, *, weights: ArrayLike | None = None, kernel: Kernel | None = None
) -> Problem:
    """The lecture's 31.11 subject to 31.4: the hard margin, with classifier sign(<w, x> + b).

    ::

        minimise    ½|w|²
        subject to  y_i (<w, x_i> + b) ≥ 1

    It is infeasible unless the classes are separable. Of the weights, only zeros matter.

    Parameters
    ----------
    X : table, shape (n, d)
        An array, nested lists, a SciPy sparse matrix or a dataframe. A 1-D X is one column.
    y : array_like, shape (n,)
        Any two labels. The larger in sort order is +1.
    weights : array_like, shape (n,), optional
        The s_i, by default 1. A weight of k is the row repeated k times.
    kernel : RBF, Polynomial, Precomputed or callable, optional
        Puts φ(x) in the place of x.

    Returns
    -------
    Problem
        In the variables `w` and `b`. The constraint is labelled `margin`, with the multipliers α ≥
        0; w = Σ α_i y_i x_i and Σ α_i y_i = 0.

    Examples
    --------
    >>> float(hard_margin([0, 1, 3, 4], [0, 0, 1, 1]).solve())
    0.5
    """
    return Problem(Statement.read("hard_margin", X, y, weights, kernel))


def paired(
    X: TableLike,
    C: Number | cp.Parameter,
    *,
    weights: ArrayLike | None = None,
    kernel: Kernel | None = None,
) -> Problem:
    """Program (4): the soft margin on the paired data (x_i, +1) and (−x_i, −1).

    ::

        minimise    ½|w|² + C Σ s_i (ξ_i + ξ_{i+n})
        subject to  <w, x_i> + b ≥ 1 − ξ_i       (5)
                    <w, x_i> − b ≥ 1 − ξ_{i+n}   (6)
                    ξ ≥ 0

    Parameters
    ----------
    X : table, shape (n, d)
        An array, nested lists, a SciPy sparse matrix or a dataframe. A 1-D X is one column.
    C : number or cvxpy.Parameter
        The cost of a unit of slack. Positive.
    weights : array_like, shape (n,), optional
        The s_i, by default 1. A weight of k is the row repeated k times.
    kernel : RBF, Polynomial, Precomputed or callable, optional
        Puts φ(x) in the place of x.

    Returns
    -------
    Problem
        In the variables `w`, `b` and `xi`, which has 2n entries. The constraints are labelled
        `margin_plus`, `margin_minus` and `slack`, with the multipliers α_i ≥ 0, α_{i+n} ≥ 0 and β ≥
        0, and w = Σ (α_i + α_{i+n})·x_i.

    Examples
    --------
    >>> float(paired([1, 2], C=1).solve())
    0.5
    """
    return Problem(Statement.read("paired", X, None, weights, kernel, C=C))


def paired_no_offset(
    X: TableLike,
    C: Number | cp.Parameter,
    *,
    weights: ArrayLike | None = None,
    kernel: Kernel | None = None,
) -> Problem:
    """Program (7): the paired SVM with b = 0.

    ::

        minimise    ½|w|² + C Σ s_i (ξ_i + ξ_{i+n})
        subject to  <w, x_i> ≥ 1 − ξ_i,   <w, x_i> ≥ 1 − ξ_{i+n},   ξ ≥ 0

    Parameters
    ----------
    X : table, shape (n, d)
        An array, nested lists, a SciPy sparse matrix or a dataframe. A 1-D X is one column.
    C : number or cvxpy.Parameter
        The cost of a unit of slack. Positive.
    weights : array_like, shape (n,), optional
        The s_i, by default 1. A weight of k is the row repeated k times.
    kernel : RBF, Polynomial, Precomputed or callable, optional
        Puts φ(x) in the place of x.

    Returns
    -------
    Problem
        In the variables `w` and `xi`, which has 2n entries. The constraints are labelled
        `margin_plus`, `margin_minus` and `slack`, with the multipliers α_i ≥ 0, α_{i+n} ≥ 0 and β ≥
        0, and w = Σ (α_i + α_{i+n})·x_i.

    Examples
    --------
    >>> float(paired_no_offset([1, 2], C=1).solve())
    0.5
    """
    return Problem(Statement.read("paired_no_offset", X, None, weights, kernel, C=C))


def nu_svc(
    X: TableLike,
    y: ArrayLike,
    nu: Number | cp.Parameter,
    *,
    weights: ArrayLike | None = None,
    kernel: Kernel | None = None,
) -> Problem:
    """The ν-SVM for two classes, with classifier sign(<w, x> + b) and margins at ±ρ.

    ::

        minimise    ½|w|² − νρ + 1/S Σ s_i ξ_i,   where S = Σ s_i
        subject to  y_i (<w, x_i> + b) ≥ ρ − ξ_i,   ξ_i ≥ 0

    If ρ > 0, then (w, b)/ρ solves `soft_margin` at C = 1/(Sρ).

    Parameters
    ----------
    X : table, shape (n, d)
        An array, nested lists, a SciPy sparse matrix or a dataframe. A 1-D X is one column.
    y : array_like, shape (n,)
        Any two labels. The larger in sort order is +1.
    nu : number or cvxpy.Parameter
        Positive, and at most twice the smaller class's share of S. It bounds from above the share
        of violators, and from below that of support vectors. A small one may give w = 0.
    weights : array_like, shape (n,), optional
        The s_i, by default 1. A weight of k is the row repeated k times.
    kernel : RBF, Polynomial, Precomputed or callable, optional
        Puts φ(x) in the place of x.

    Returns
    -------
    Problem
        In the variables `w`, `b`, `rho` and `xi`. The constraints are labelled `margin` and
        `slack`, with the multipliers α ≥ 0 and β ≥ 0; w = Σ α_i y_i x_i, and each class's α sums
        to ν/2.

    Examples
    --------
    >>> float(nu_svc([0, 1, 3, 4], [0, 0, 1, 1], nu=0.5).solve())
    -0.125
    """
    return Problem(Statement.read("nu_svc", X, y, weights, kernel, nu=nu))


def svr(
    X: TableLike,
    y: ArrayLike,
    C: Number | cp.Parameter,
    epsilon: Number | cp.Parameter = 0.1,
    *,
    weights: ArrayLike | None = None,
    kernel: Kernel | None = None,
) -> Problem:
    """Support vector regression, which predicts <w, x> + b.

    ::

        minimise    ½|w|² + C Σ s_i (ξ_i + ξ_{i+n})
        subject to  y_i − <w, x_i> − b ≤ ε + ξ_i
                    <w, x_i> + b − y_i ≤ ε + ξ_{i+n}
                    ξ ≥ 0

    Parameters
    ----------
    X : table, shape (n, d)
        An array, nested lists, a SciPy sparse matrix or a dataframe. A 1-D X is one column.
    y : array_like, shape (n,)
        The targets.
    C : number or cvxpy.Parameter
        The cost of a unit of slack. Positive.
    epsilon : number or cvxpy.Parameter, default 0.1
        Half the width of the tube within which an error costs nothing. At least 0.
    weights : array_like, shape (n,), optional
        The s_i, by default 1. A weight of k is the row repeated k times.
    kernel : RBF, Polynomial, Precomputed or callable, optional
        Puts φ(x) in the place of x.

    Returns
    -------
    Problem
        In the variables `w`, `b` and `xi`, which has 2n entries. The constraints are labelled
        `above`, `below` and `slack`, with the multipliers α_i ≥ 0, α_{i+n} ≥ 0 and β ≥ 0, and
        w = Σ (α_i − α_{i+n})·x_i.

    Examples
    --------
    >>> float(svr([0, 1, 2], [0, 2, 4], C=10, epsilon=1).solve())
    0.5
    """
    return Problem(Statement.read("svr", X, y, weights, kernel, C=C, epsilon=epsilon))


def nu_svr(
    X: TableLike,
    y: ArrayLike,
    C: Number | cp.Parameter,
    nu: Number | cp.Parameter,
    *,
    weights: ArrayLike | None = None,
    kernel: Kernel | None = None,
) -> Problem:
    """Support vector regression that chooses its own tube.

    ::

        minimise    ½|w|² + C Σ s_i (ξ_i + ξ_{i+n}) + CνSε,   where S = Σ s_i
        subject to  the constraints of `svr`, with ε a variable

    Parameters
    ----------
    X : table, shape (n, d)
        An array, nested lists, a SciPy sparse matrix or a dataframe. A 1-D X is one column.
    y : array_like, shape (n,)
        The targets.
    C : number or cvxpy.Parameter
        The cost of a unit of slack. Positive.
    nu : number or cvxpy.Parameter
        Positive, and at most 1. It bounds from above the share of rows outside the tube, and from
        below the share of support vectors.
    weights : array_like, shape (n,), optional
        The s_i, by default 1. A weight of k is the row repeated k times.
    kernel : RBF, Polynomial, Precomputed or callable, optional
        Puts φ(x) in the place of x.

    Returns
    -------
    Problem
        In the variables `w`, `b`, `epsilon` and `xi`. The constraints and multipliers are those of
        `svr`, and each half of α sums to CνS/2.

    Examples
    --------
    >>> float(nu_svr([0, 1, 2], [0, 2, 4], C=10, nu=0.5).solve())
    2.0
    """
    return Problem(Statement.read("nu_svr", X, y, weights, kernel, C=C, nu=nu))


def svdd(
    X: TableLike,
    nu: Number | cp.Parameter,
    *,
    weights: ArrayLike | None = None,
    kernel: Kernel | None = None,
) -> Problem:
    """Support vector data description: a small ball, with centre w, that holds most rows.

    ::

        minimise    ½|w|² − ρ + 1/(νS) Σ s_i ξ_i,   where S = Σ s_i
        subject to  <w, x_i> ≥ ρ + ½|x_i|² − ξ_i,   ξ_i ≥ 0

    With R² = |w|² − 2ρ, this is half of R² + 1/(νS) Σ s_i (|x_i − w|² − R²)⁺. Unlike (1), it does
    not depend on where the origin is.

    Parameters
    ----------
    X : table, shape (n, d)
        An array, nested lists, a SciPy sparse matrix or a dataframe. A 1-D X is one column.
    nu : number or cvxpy.Parameter
        From 0 to 1. It bounds from above the share of rows outside the ball. At 0 this is the
        smallest ball around all rows; a Parameter cannot be 0.
    weights : array_like, shape (n,), optional
        The s_i, by default 1. A weight of k is the row repeated k times.
    kernel : RBF, Polynomial, Precomputed or callable, optional
        Puts φ(x) in the place of x.

    Returns
    -------
    Problem
        In the variables `w`, `rho` and `xi`. The constraints are labelled `margin` and `slack`,
        with the multipliers α ≥ 0 and β ≥ 0; w = Σ α_i x_i and Σ α_i = 1.

    Examples
    --------
    >>> float(svdd([-1, 0, 3], nu=0).solve())
    2.0
    """
    return Problem(Statement.read("svdd", X, None, weights, kernel, nu=nu))


PROGRAMS: Mapping[str, Callable[..., Problem]] = MappingProxyType(
    {
        factory.__name__: factory
        for factory in (
            one_class_nu,
            one_class_c,
            soft_margin,
            hard_margin,
            paired,
            paired_no_offset,
            nu_svc,
            svr,
            nu_svr,
            svdd,
        )
    }
)


def build(program: str, *args: object, **kwargs: object) -> Problem:
    """Call a factory by its name or equation number.

    Parameters
    ----------
    program : str
        Such as ``"paired"`` or ``"(4)"``.
    *args, **kwargs
        The factory's arguments.

    Returns
    -------
    Problem

    Examples
    --------
    >>> float(build("(2)", [1, 2], C=1).solve())
    0.5
    """
    factory = PROGRAMS[find_program(program).name]
    signature = inspect.signature(factory)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        arguments = ", ".join(signature.parameters)
        raise InputError(f"{factory.__name__}({arguments}): {error}.") from None
    return factory(*args, **kwargs)


def pair(X: TableLike) -> tuple[Matrix, NDArray[np.int_]]:
    """The paired data: the rows of X labelled +1, and then those of −X labelled −1.

    Parameters
    ----------
    X : table, shape (n, d)

    Returns
    -------
    rows : ndarray or sparse array, shape (2n, d)
    labels : ndarray, shape (2n,)

    Examples
    --------
    >>> pair([1, 2])[1]
    array([ 1,  1, -1, -1])
    """
    data = Data.read(X, labelled=False, copy=False).paired()
    assert data.signs is not None
    return data.points.X, data.signs.astype(int)

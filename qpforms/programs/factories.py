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
    return Problem(Statement.read("one_class_nu", X, None, nu, weights, kernel))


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
    return Problem(Statement.read("one_class_c", X, None, C, weights, kernel))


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
    return Problem(Statement.read("soft_margin", X, y, C, weights, kernel))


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
    return Problem(Statement.read("hard_margin", X, y, None, weights, kernel))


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
    return Problem(Statement.read("paired", X, None, C, weights, kernel))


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
    return Problem(Statement.read("paired_no_offset", X, None, C, weights, kernel))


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

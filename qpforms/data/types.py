"""The types of the arguments that users pass."""

from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import TypeAlias

from numpy.typing import ArrayLike
from scipy.sparse import sparray, spmatrix

from qpforms.data.kernels.functions import RBF, Polynomial, Precomputed
from qpforms.numerics.arrays import Matrix

# Rows of numbers: an array, nested lists, a dataframe or a SciPy sparse matrix.
TableLike: TypeAlias = ArrayLike | sparray | spmatrix
Number: TypeAlias = float | Fraction | Decimal
# k(A, B) returns the matrix of values between the rows of A and those of B.
KernelFunction: TypeAlias = Callable[[Matrix, Matrix], TableLike]
Kernel: TypeAlias = RBF | Polynomial | Precomputed | KernelFunction

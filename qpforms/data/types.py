"""The types of the arguments that users pass."""

from decimal import Decimal
from fractions import Fraction
from typing import TypeAlias

from numpy.typing import ArrayLike
from scipy.sparse import sparray, spmatrix

# Rows of numbers: an array, nested lists, a dataframe or a SciPy sparse matrix.
TableLike: TypeAlias = ArrayLike | sparray | spmatrix
Number: TypeAlias = float | Fraction | Decimal

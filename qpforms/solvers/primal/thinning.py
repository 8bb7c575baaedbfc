"""Fewer rows for a large AᵀDA, drawn by their leverage (Spielman and Srivastava, 2011).

As the interior-point method converges, all but about d rows lose their influence on that matrix.
"""

import numpy as np
from scipy.linalg import blas

from qpforms.numerics.arrays import Array, Index, Matrix, where

PROBES = 8  # random vectors, which give a leverage to within about half
# Thinning pays from this many columns, with this many rows for each.
LEAST_COLUMNS, ROWS_PER_COLUMN = 200, 1.8
# A row is certain to be drawn from a leverage of 1 over this.
OVERSAMPLING = 20


class Thinning:
    def __init__(self, A: Array) -> None:
        self.A = A
        self.random = np.random.default_rng(0)

    @classmethod
    def of(cls, A: Matrix) -> "Thinning | None":
        """None unless the matrix is large enough for this to pay."""
        if isinstance(A, np.ndarray) and LEAST_COLUMNS < A.shape[1] < len(A) / ROWS_PER_COLUMN:
            return cls(A)
        return None

    def draw(self, factor: Array, old_roots: Array, roots: Array) -> tuple[Index, Array]:
        """Rows and their new √D, given the Cholesky factor that went with `old_roots`."""
        noise = self.random.standard_normal((PROBES, len(factor)))
        images = np.array([blas.dtrsv(factor, v, lower=1, trans=1) for v in noise]) @ self.A.T
        reach = np.einsum("ij,ij->j", images, images) / PROBES  # about a_iᵀM⁻¹a_i
        leaders = np.argpartition(-reach * old_roots**2, len(factor) // 2)[: len(factor) // 2]
        # If the matrix has shrunk since, every leverage has grown.
        shrinkage = min(1.0, np.exp(2 * np.log(roots[leaders] / old_roots[leaders]).mean()))
        chance = np.minimum(OVERSAMPLING / shrinkage * reach * roots**2, 1.0)
        index = where((np.diff(chance.cumsum() // 1, prepend=0) > 0) | (chance == 1))
        return index, roots[index] / np.sqrt(chance[index])

"""Support vector machines as scikit-learn estimators; see docs/scikit-learn.md."""

from qpforms.estimators.classification import SoftMarginSVM
from qpforms.estimators.outliers import OneClassSVM

__all__ = ["OneClassSVM", "SoftMarginSVM"]

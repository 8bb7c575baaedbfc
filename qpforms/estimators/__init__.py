"""Support vector machines as scikit-learn estimators; see docs/scikit-learn.md."""

from qpforms.estimators.classification import SVC, NuSVC, SoftMarginSVM
from qpforms.estimators.outliers import SVDD, OneClassSVM
from qpforms.estimators.regression import SVR, NuSVR

__all__ = ["SVC", "SVDD", "SVR", "NuSVC", "NuSVR", "OneClassSVM", "SoftMarginSVM"]

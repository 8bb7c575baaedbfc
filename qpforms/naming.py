"""The names under which classes appear in help and in pickles."""

from typing import TypeVar

Class = TypeVar("Class", bound=type)


def public(cls: Class) -> Class:
    """Name a class as users import it, so that stored files do not depend on its module."""
    is_estimator = cls.__module__.startswith("qpforms.estimators")
    cls.__module__ = "qpforms.estimators" if is_estimator else "qpforms"
    return cls

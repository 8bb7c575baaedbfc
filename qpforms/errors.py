"""Every exception and warning that qpforms raises."""


class QPFormsError(Exception):
    """The root of qpforms' exceptions."""


class InputError(QPFormsError, ValueError):
    """An argument cannot be used; the message names it and says why."""


class NotSeparable(QPFormsError):
    """A hard margin is infeasible, so it has no w. See `Solution.infeasibility`."""


class NoClassifier(QPFormsError):
    """A solution has nothing to predict with, for instance because w = 0."""


class AccuracyWarning(UserWarning):
    """A solve ended without a certificate of optimality."""

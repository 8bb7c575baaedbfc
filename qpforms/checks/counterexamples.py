"""Search small integer data for a failure of a claim, and shrink it."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qpforms.checks.sides import CONFIRMING
from qpforms.checks.verdicts import Check, Verdict
from qpforms.errors import AccuracyWarning, InputError, QPFormsError
from qpforms.naming import public
from qpforms.results import cards

Integers = NDArray[np.int64]

# The data grow over the trials, up to this many rows and columns and entries of this size.
MAX_ROWS, MAX_COLUMNS, MAX_ENTRY = 8, 3, 6
GROWING_TRIALS = 100
# The shares of the trials with no negative entry, which one-class programs need, and with a repeat.
POSITIVE, REPEATED = 0.4, 0.3


@public
@dataclass(frozen=True, eq=False, repr=False)
class Counterexample:
    """Data on which a claim fails.

    Attributes
    ----------
    X : ndarray of int, shape (n, d)
        No row or column can be dropped, and no entry moved towards 0, with the claim still failing.
    y : ndarray of int, shape (n,), or None
        Labels of −1 and +1, for a labelled claim.
    check : Check
        The claim's verdict on them, in fractions if its programs can be solved exactly.
    """

    X: Integers
    y: Integers | None
    check: Check

    def __repr__(self) -> str:
        return f"Counterexample: {self._data}\n{self.check!r}"

    def _repr_html_(self) -> str:
        return cards.line(f"Counterexample: {self._data}") + self.check._repr_html_()

    @property
    def _data(self) -> str:
        return f"X = {self.X.tolist()}" + ("" if self.y is None else f", y = {self.y.tolist()}")


class _Trial(NamedTuple):
    X: Integers
    y: Integers | None

    def take(self, rows: NDArray[np.intp]) -> "_Trial":
        return _Trial(self.X[rows], None if self.y is None else self.y[rows])


def find_counterexample(
    claim: Callable[..., Check], *, labelled: bool = False, trials: int = 500, seed: int = 0
) -> Counterexample | None:
    """Try a claim on small integer data, with ties and repeated rows, until it fails.

    Parameters
    ----------
    claim : callable
        ``claim(X)``, or ``claim(X, y)``, returns a Check. Data that qpforms refuses are skipped.
    labelled : bool, default False
        Whether the claim also takes labels y, which are −1 and +1 and have both.
    trials : int, default 500
        How many data sets to try.
    seed : int, default 0
        The same seed tries the same data.

    Returns
    -------
    Counterexample or None
        The smallest failure found. None is evidence for the claim, and no proof.

    Warns
    -----
    AccuracyWarning
        If the claim neither held nor failed on any trial.

    Examples
    --------
    >>> import qpforms as qp
    >>> find_counterexample(lambda X: qp.check_proposition_3(X, C=0.25, paired_C=0.25)).X.tolist()
    [[1]]
    """
    if not callable(claim):
        raise InputError(
            f"claim must be a function that returns a Check, not {type(claim).__name__}."
        )
    if not isinstance(trials, int | np.integer) or trials < 1:
        raise InputError(f"trials must be a positive whole number, not {trials!r}.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number that is not negative, not {seed!r}.")
    tester = _Tester(claim)
    random = np.random.default_rng(seed)
    for count in range(trials):
        trial = _drawn(random, min((count + 1) / min(trials, GROWING_TRIALS), 1.0), labelled)
        if tester.fails(trial):
            while (smaller := next(filter(tester.fails, _smaller(trial)), None)) is not None:
                trial = smaller
            return Counterexample(*trial, tester.confirmed(trial))
    tester.require_evidence()
    return None


class _Tester:
    def __init__(self, claim: Callable[..., Check]) -> None:
        self.claim = claim
        self.verdicts: dict[str, Verdict | None] = {}
        self.undecided: Check | QPFormsError | None = None

    def check(self, trial: _Trial) -> Check:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AccuracyWarning)
            found = self.claim(*(values.copy() for values in trial if values is not None))
        if not isinstance(found, Check):
            raise InputError(f"claim must return a Check, not {type(found).__name__}.")
        return found

    def fails(self, trial: _Trial) -> bool:
        key = str([values.tolist() for values in trial if values is not None])
        if key not in self.verdicts:
            try:
                self.undecided = found = self.check(trial)
                self.verdicts[key] = found.verdict
            except QPFormsError as error:
                self.undecided = error if self.undecided is None else self.undecided
                self.verdicts[key] = None
        return self.verdicts[key] == Verdict.FAILS

    def confirmed(self, trial: _Trial) -> Check:
        """In fractions, unless they cannot state the programs, as with an RBF kernel."""
        token = CONFIRMING.set(True)
        try:
            exactly = self.check(trial)
        except QPFormsError:
            exactly = None
        finally:
            CONFIRMING.reset(token)
        if exactly is not None and exactly.verdict == Verdict.FAILS:
            return exactly
        return self.check(trial)

    def require_evidence(self) -> None:
        if isinstance(self.undecided, QPFormsError):
            raise self.undecided
        if self.undecided is not None and Verdict.HOLDS not in self.verdicts.values():
            message = f"The claim neither held nor failed on any trial. {self.undecided.reason}"
            warnings.warn(message, AccuracyWarning, stacklevel=3)


def _drawn(random: np.random.Generator, growth: float, labelled: bool) -> _Trial:
    n, d, size = (
        random.integers(1, 2 + int(growth * (most - 1)))
        for most in (MAX_ROWS, MAX_COLUMNS, MAX_ENTRY)
    )
    n = max(n, 1 + labelled)
    X = random.integers(0 if random.random() < POSITIVE else -size, size + 1, (n, d))
    if random.random() < REPEATED:
        X[random.integers(n)] = X[random.integers(n)]
    if not labelled:
        return _Trial(X, None)
    return _Trial(X, random.permutation(np.append([-1, 1], random.choice([-1, 1], n - 2))))


def _smaller(trial: _Trial) -> Iterator[_Trial]:
    """With a row or a column less, and then with entries nearer to 0 or positive."""
    X, y = trial
    n, d = X.shape
    for row in range(n if n > 1 else 0):
        fewer = trial.take(np.delete(np.arange(n), row))
        if fewer.y is None or len(set(fewer.y)) == 2:
            yield fewer
    for column in range(d if d > 1 else 0):
        yield _Trial(np.delete(X, column, axis=1), y)
    for moved in (np.sign(X) * (abs(X) // 2), X - X.min(axis=0), X - np.sign(X)):
        if abs(moved).sum() < abs(X).sum():
            yield _Trial(moved, y)
    for place, entry in np.ndenumerate(X):
        for value in sorted(
            range(-abs(entry) + 1, abs(entry) + (entry < 0)), key=lambda v: (abs(v), -v)
        ):
            changed = X.copy()
            changed[place] = value
            yield _Trial(changed, y)

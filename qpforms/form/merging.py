"""Repeated rows, merged into one with their total weight."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from qpforms.form.form import Form
from qpforms.numerics.arrays import Array, Index

# Merging pays from this many rows, if at least this share of them are repeats.
LEAST_ROWS, LEAST_SHARE = 50, 1 / 8


@dataclass(frozen=True, eq=False)
class Copies:
    """Rows of a form that are the same constraint."""

    first: Index  # one row for each set of copies
    sets: Index  # the set of each row

    @classmethod
    def by_key(cls, keys: NDArray) -> "Copies":
        _, first, sets = np.unique(keys, return_index=True, return_inverse=True)
        return cls(first, sets)

    @classmethod
    def likely(cls, form: Form) -> "Copies | None":
        """Rows matched by a random score, or None unless enough repeat for merging to pay.

        A match may be false, so a solution of the merged form is only a start for the whole.
        """
        if form.n < LEAST_ROWS:
            return None
        probe = np.cos(np.arange(form.d + form.groups) ** 1.5 + 1)
        probe[: form.d] /= form.spread + (form.spread == 0)
        keys = form.margins(probe)
        if len(form.q) > 1:
            keys -= form.q / form.unit
        ordered = np.sort(keys)
        repeats = np.count_nonzero(ordered[1:] == ordered[:-1])
        return cls.by_key(keys) if repeats >= int(LEAST_SHARE * form.n) else None

    @property
    def are_distinct(self) -> bool:
        return len(self.first) == len(self.sets)

    def merge(self, form: Form) -> Form:
        return replace(form.take(self.first), caps=self.total(form.caps))

    def total(self, values: Array) -> Array:
        return np.bincount(self.sets, values).astype(np.float64, copy=False)

    def share(self, gamma: Array, weights: Array) -> Array:
        """The merged rows' γ, plain or double-double, divided among their copies by weight."""
        return (gamma / self.total(weights)).take(self.sets, axis=-1) * weights

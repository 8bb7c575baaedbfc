"""What a Solution knows of a QP that is not a factory's program as it came."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

from qpforms.numerics.arrays import Array
from qpforms.results import storage
from qpforms.results.storage import State


@dataclass(frozen=True, eq=False)
class GeneralResults:
    slack: Mapping[str, Any]  # by constraint label, as `Solution.dual` is
    active: Mapping[str, Any]
    error_bounds: Mapping[str, float]
    hinges: Array | None  # the multipliers of each cp.pos
    uniqueness: Callable[[], bool | None] | bool | None  # the answer, or the way to it

    @cached_property
    def unique_duals(self) -> bool | None:
        return self.uniqueness() if callable(self.uniqueness) else self.uniqueness

    def stored(self) -> State:
        return {
            "slack": {label: storage.pack(values) for label, values in self.slack.items()},
            "active": {label: storage.pack(values) for label, values in self.active.items()},
            "error_bounds": dict(self.error_bounds),
            "hinges": storage.pack(self.hinges),
            "unique_duals": self.unique_duals,
        }

    @classmethod
    def restored(cls, stored: State) -> "GeneralResults":
        return cls(
            {label: storage.unpack(values) for label, values in stored["slack"].items()},
            {label: storage.unpack(values) for label, values in stored["active"].items()},
            MappingProxyType(stored["error_bounds"]),
            storage.unpack(stored["hinges"]),
            stored["unique_duals"],
        )

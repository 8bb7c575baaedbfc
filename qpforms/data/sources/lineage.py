"""What a Dask graph tells about the order of its rows.

A merge, sort or shuffle may give each partition's rows in another order every time that it runs.
Dask has no public way to ask for those steps, so they are known by the names of their tasks.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas
from dask.task_spec import TaskRef
from dask.typing import Key

# The tasks that move rows between partitions, for each of Dask's methods.
SHUFFLES = (
    "group-simpleshuffle-",
    "group-taskshuffle-",
    "group-stage-",
    "shuffle-partition-",
    "shuffle-transfer-",
    "hash-join-transfer-",
    "inter-broadcastjoin-",
)
# A persisted partition is named after the first of the steps that were fused to make it. If that
# step read the data, no shuffle came before.
READERS = ("read_parquet-", "read-", "frompandas-", "array-")
# The step that turns a dataframe into an array.
TO_ARRAY = "values-"
# `persist` leaves results in the graph, or on a cluster their futures.
PERSISTED = (pandas.DataFrame, pandas.Series, np.ndarray, TaskRef)


@dataclass(frozen=True)
class Lineage:
    """The default is that of values in memory."""

    shuffles: frozenset[str] = frozenset()  # which run again in every pass
    persisted: frozenset[str] = frozenset()  # dataframes that may have been shuffled before
    is_lazy: bool = False

    @classmethod
    def of(cls, graph: Mapping[Key, object], *, is_frame: bool) -> "Lineage":
        names = {_name(key) for key in graph}
        shuffles = frozenset(name for name in names if name.startswith(SHUFFLES))
        if not is_frame and not any(TO_ARRAY in name for name in names):
            return cls(shuffles, is_lazy=True)
        results = {_name(key) for key, value in graph.items() if isinstance(value, PERSISTED)}
        persisted = frozenset(name for name in results if not name.startswith(READERS))
        return cls(shuffles, persisted, is_lazy=True)

    def was_computed_apart_from(self, other: "Lineage") -> bool:
        """Whether the two may come from two runs of a shuffle that neither graph shows."""
        if not self.persisted or self.persisted & other.persisted:
            return False
        # A graph that goes back to the data would show the shuffle.
        return bool(other.persisted) or not other.is_lazy


def _name(key: Key) -> str:
    return str(key[0] if isinstance(key, tuple) else key)

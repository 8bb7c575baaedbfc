"""Dataframes: their numbers, their column names and their index."""

from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.exceptions import DuplicateError
from numpy.typing import NDArray

from qpforms.errors import InputError

if TYPE_CHECKING:
    import pandas

Names = tuple[str, ...] | None


def is_frame(X: object) -> bool:
    return not isinstance(X, np.ndarray) and nw.dependencies.is_into_dataframe(X)


def with_own_index(X: Any) -> Any:
    """X, with the columns in which an Arrow table stores a pandas index made an index again."""
    if hasattr(X, "schema") and nw.dependencies.is_pyarrow_table(X) and X.schema.pandas_metadata:
        return X.to_pandas()
    return X


def read_frame(X: Any) -> tuple[NDArray, Names]:
    """A dataframe's cells and its column names, if every column can hold numbers."""
    X = with_own_index(X)
    try:
        frame = nw.from_native(X, eager_only=True)
    except DuplicateError as error:
        raise InputError(f"X has repeated column names. {error}") from None
    names = tuple(map(str, frame.columns))
    if not names:
        return np.empty((len(frame), 0)), names
    # pandas gives a table of numbers only if each column is one. Polars converts dates too.
    is_pandas = nw.dependencies.is_pandas_dataframe(X)
    if is_pandas and (cells := np.asarray(X)).dtype.kind in "fiub":
        return cells, names
    for name, dtype in frame.schema.items():
        if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Object, nw.Unknown)):
            kind = "text" if dtype == nw.String else str(dtype)
            raise InputError(f"X must be numeric, but column {name!r} holds {kind}.")
    return frame.to_numpy(), names


def column_names(X: Any) -> Names:
    return tuple(map(str, nw.from_native(X).columns)) if is_frame(X) else None


def series_name(values: object) -> Names:
    """The name of a Series, as that of its one column."""
    if isinstance(values, np.ndarray):  # which spares asking every dataframe library
        return None
    name = getattr(values, "name", None) if nw.dependencies.is_into_series(values) else None
    return None if name is None or name == "" else (str(name),)


def index_of(values: Any) -> "pandas.Index | None":
    """The index of a pandas dataframe or Series."""
    if not hasattr(values, "index"):
        return None
    is_frame = nw.dependencies.is_pandas_dataframe(values)
    return values.index if is_frame or nw.dependencies.is_pandas_series(values) else None


def require_same_order(index: "pandas.Index | None", values: Any, name: str) -> None:
    """Refuse values whose index has X's labels in another order, as it allows two pairings."""
    own = index_of(values)
    if index is None or own is None or len(own) != len(index) or own.equals(index):
        return
    if own.nlevels == index.nlevels and own.isin(index).all() and index.isin(own).all():
        raise InputError(
            f"The index of {name} has the labels of X's index in another order. Pass "
            f"{name}.loc[X.index] to match rows by label, or {name}.to_numpy() to match them by "
            "position."
        )


def require_same_places(columns: Names, known: Names) -> None:
    """Refuse columns of which one has moved since the fit."""
    if not columns or not known or columns == known:
        return
    if any(name != old and name in known for name, old in zip(columns, known, strict=False)):
        raise InputError(f"X has the columns {columns}, but they were {known} in the fit.")

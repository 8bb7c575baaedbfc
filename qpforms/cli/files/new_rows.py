"""A second table, read as the first one was, so that its rows can be predicted."""

from dataclasses import replace

import numpy as np
import scipy.sparse

from qpforms.cli.files import cells
from qpforms.cli.files.columns import (
    Columns,
    Roles,
    Target,
    empty_columns,
    require_size,
    row_name_columns,
)
from qpforms.cli.files.dataset import Dataset, find_mark, finished
from qpforms.cli.files.delimited import Layout
from qpforms.cli.files.labels import Labels, label_gaps, label_values
from qpforms.cli.files.numerals import fold, key
from qpforms.cli.files.obstacles import Obstacles
from qpforms.cli.files.table import Column, Table, listed
from qpforms.errors import InputError
from qpforms.numerics.arrays import Index


def layout_like(training: Dataset, layout: Layout) -> Layout:
    """The first file's layout, less what would cost rows in a file without its titles or header."""
    names = training.table.names
    expected = tuple(names[k] for k in training.columns.features) if names else ()
    header = False if layout.header is False else None
    return replace(layout, skip=0, header=header, expected=expected)


def select_like(training: Dataset, table: Table, roles: Roles, target: Target) -> Dataset:
    """The table's rows on the training set's columns, with whatever labels it has."""
    require_size(table)
    columns = _columns(training, table, roles.precomputed)
    features = columns.features
    encoded = {features[j] for j in training.encoding}
    coded = [k for k in table.levels if table.is_sparse and table.is_nominal(k)]
    if clashes := set(coded) & set(features) - encoded:
        names = listed(map(table.name, sorted(clashes)))
        raise InputError(f"The columns {names} are nominal here, but were numbers in training.")

    mark = find_mark(table, columns, roles, target)
    obstacles = Obstacles(table, mark, roles.drop_incomplete)
    X, flaws = cells.read_matrix(table, features, mark)
    for flaw in flaws:
        if flaw.column in encoded:
            obstacles.add_gaps(flaw.column, flaw.gaps)
        else:
            obstacles.add_required([flaw], "That column held numbers in training.")
    rows = obstacles.rows_to_use()
    X = finished(X, table, features, rows, training.encoding)
    dataset = Dataset(table, columns, rows, X, training.encoding)

    # These rows need no labels, so one that is missing or unknown only goes unjudged.
    if columns.label is not None and target is Target.NUMBERS:
        return replace(dataset, targets=cells.read_vector(table, columns.label, mark)[0][rows])
    if columns.label is not None and training.labels:
        labels = _labels(training.labels, table, columns.label, rows, mark)
        return replace(dataset, labels=labels)
    return dataset


def on_common_columns(
    training: Dataset, new: Dataset, by_distance: bool
) -> tuple[Dataset, Dataset]:
    """Both sets at one width, where new LIBSVM rows use indices beyond the training file's.

    Those add nothing to a product with a training row, but they do add to the distance from it.
    """
    height, width = training.X.shape
    extra = new.X.shape[1] - width
    new.table.notes.append(f"the last {extra:,} column(s) are 0 in every training row")
    if not by_distance:
        return training, replace(new, X=new.X[:, :width])
    parts = training.X.data, training.X.indices, training.X.indptr
    return replace(training, X=scipy.sparse.csr_array(parts, shape=(height, width + extra))), new


def _columns(training: Dataset, table: Table, precomputed: bool) -> Columns:
    known = training.columns
    if table.first_index is not None:
        places = _libsvm_places(training, table)
    elif training.table.names and table.names and table.names != training.table.names:
        places = _places_by_name(training, table)
    else:
        places = _places_by_position(training, table)
    features = [int(places[column]) for column in known.features]
    if table.first_index is not None and training.table.first_index is not None and not precomputed:
        features += range(training.table.width, table.width)  # 0 in every training row

    def counterpart(column: Column | None) -> Column | None:
        if column is None or column in places:
            return column if column is None else places[column]
        found = table.matches(name) if isinstance(name := training.table.name(column), str) else []
        return next((own for own in found if own not in features), None)

    label = counterpart(known.label)
    if label is None and known.label is not None and len(table.labels) == 1:
        label = table.labels[0]
    row_id = counterpart(known.id)
    used = [*features, *(column for column in (label, row_id) if column is not None)]
    if row_id is None and (names_of_rows := row_name_columns(table, used)):
        row_id = names_of_rows[0]
    ignored = []
    if table.first_index is None:
        ignored = sorted(set(range(table.width)) - {*used, row_id})
    return Columns(features, label, None, row_id, [*ignored])


def _places_by_name(training: Dataset, table: Table) -> dict[Column, Column]:
    first = training.table
    names = {column: str(first.name(column)) for column in training.columns.features}
    by_name: dict[str, list[int]] = {}
    for position, name in enumerate(table.names or ()):
        by_name.setdefault(fold(name), []).append(position)
    found = {}
    for column, name in names.items():
        alike = by_name.get(fold(name), [])
        found[column] = [k for k in alike if table.name(k) == name] or alike
    if absent := [names[column] for column in names if not found[column]]:
        raise InputError(
            f"The model needs the columns {listed(absent, 30)}, which this file lacks. "
            f"It has {listed(table.names or (), 30)}."
        )
    places: dict[Column, Column] = {column: own[0] for column, own in found.items()}
    if len(set(places.values())) < len(places) or any(len(own) > 1 for own in found.values()):
        raise InputError(
            "Columns are matched by name, but some share one. Rename them, or give both files "
            "the same header."
        )
    return places


def _places_by_position(training: Dataset, table: Table) -> dict[Column, Column]:
    """The file has the training file's columns, or those less the label, or the features alone."""
    known = training.columns
    every = range(training.table.width)
    own = list(range(table.width))
    options = [list(every), [k for k in every if k != known.label], known.features]
    if table.names != training.table.names:
        table.notes.append("matched the columns by position, as only one of the files names them")
    if not training.table.names:
        extras = {*row_name_columns(table, []), *empty_columns(table, [])}
        if len(own) - len(extras) in map(len, options):
            own = [k for k in own if k not in extras]
    for option in options:
        if len(option) == len(own):
            return dict(zip(option, own, strict=True))
    sizes = " or ".join(map(str, sorted(set(map(len, options)))))
    raise InputError(
        f"The file has {len(own):,} column(s), but needs {sizes}: the training file's, with or "
        "without the label, or its features alone. With a header in both, they go by name."
    )


def _libsvm_places(training: Dataset, table: Table) -> dict[Column, Column]:
    """Widen LIBSVM rows to the training file's, as they show only the indices that they use."""
    first = training.table
    features = training.columns.features
    wanted = features if first.first_index is None else range(first.width)
    if first.first_index == 1 and table.first_index == 0:
        raise InputError("The indices start at 0 here, but at 1 in the training file.")
    shift = 1 if first.first_index == 0 and table.first_index == 1 else 0
    width = table.width + shift
    if width > len(wanted) and first.first_index is None:
        raise InputError(f"The rows have {width:,} columns, but the model has {len(wanted):,}.")
    parts = table.cells.data, table.cells.indices + shift, table.cells.indptr
    table.cells = scipy.sparse.csr_array(parts, shape=(table.height, max(width, len(wanted))))
    return {column: position for position, column in enumerate(wanted)}


def _labels(known: Labels, table: Table, column: Column, rows: Index, mark: str) -> Labels:
    """The rows' labels, with the sign 0 for one that is missing or was unseen in training."""
    sides = dict.fromkeys(known.negative, -1.0) | dict.fromkeys(known.positive, 1.0)
    alike = {key(str(label)): sign for label, sign in sides.items()}
    values = np.array(label_values(table, column, rows, mark), dtype=object)
    values[label_gaps(table, column)[rows]] = ""
    signs = {label: sides.get(label, alike.get(key(str(label)), 0.0)) for label in set(values)}
    if unseen := sorted((label for label in signs if label != "" and not signs[label]), key=str):
        table.notes.append(f"the labels {listed(unseen)} were unseen in training, and go unjudged")
    return replace(known, values=values, signs=np.array([signs[label] for label in values]))

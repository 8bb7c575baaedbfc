"""A table as the rows, labels and weights of a program."""

from dataclasses import dataclass, replace
from typing import Any

from qpforms.cli.files import cells, one_hot
from qpforms.cli.files.columns import Columns, Roles, Target, assign, two_valued
from qpforms.cli.files.labels import Labels, label_gaps, read_labels
from qpforms.cli.files.obstacles import Obstacles, is_free_text
from qpforms.cli.files.one_hot import Categories, Encoding
from qpforms.cli.files.table import Table, listed
from qpforms.errors import InputError
from qpforms.numerics.arrays import Array, Index

SEARCHED = 100  # the most columns that are searched for a better label, to keep a refusal quick


@dataclass(frozen=True, eq=False)
class Dataset:
    table: Table
    columns: Columns
    rows: Index  # the table's rows that are in X
    X: Any  # floats, but for any integers that they would round
    encoding: Encoding
    labels: Labels | None = None
    targets: Array | None = None  # of a regression
    weights: Array | None = None

    @property
    def names(self) -> list[str | int] | None:
        """What to call the columns of X, if they are more than the file's positions."""
        if not (self.table.names or self.encoding):
            return None
        return one_hot.encoded_names(self.table, self.columns.features, self.encoding)


def select(table: Table, roles: Roles, target: Target) -> Dataset:
    columns = assign(table, roles, target)
    features = columns.features
    label = None if target is Target.NONE else columns.label
    mark = find_mark(table, columns, roles, target)
    obstacles = Obstacles(table, mark, roles.drop_incomplete)

    X, flaws = cells.read_matrix(table, features, mark)
    encoded = {k for k in table.levels if table.is_nominal(k)}
    encoded |= {flaw.column for flaw in flaws if flaw.is_words and roles.one_hot}
    obstacles.add_features(flaws, encoded)
    weights = targets = labels = None
    if columns.weight is not None:
        weights, flaws = cells.read_vector(table, columns.weight, mark)
        obstacles.add_required(flaws, "That column holds the weights.")
        if (is_negative := weights < 0).any():
            place = table.place(int(is_negative.argmax()), columns.weight)
            obstacles.problems.append(f"The weight is negative at {place}.")
    if label is not None and target is Target.NUMBERS:
        targets, flaws = cells.read_vector(table, label, mark)
        obstacles.add_required(flaws, "A regression needs a --label of numbers.")
    elif label is not None:
        labels = _labels(columns, roles, obstacles)

    rows = obstacles.rows_to_use()
    if roles.precomputed and len(rows) < table.height == len(features):
        X = X[:, rows]  # a kernel's matrix has a column for each row
        features = [features[row] for row in rows]
        columns = replace(columns, features=features)
    encoding = _encoding(table, features, encoded, rows) if encoded else {}
    return Dataset(
        table,
        columns,
        rows,
        finished(X, table, features, rows, encoding),
        encoding,
        labels,
        None if targets is None else targets[rows],
        None if weights is None else weights[rows],
    )


def find_mark(table: Table, columns: Columns, roles: Roles, target: Target) -> str:
    """The decimal mark of all the columns that are read as numbers."""
    others = [columns.weight, columns.label if target is Target.NUMBERS else None]
    numeric = [*columns.features, *(column for column in others if column is not None)]
    mark = roles.decimal or cells.decimal_mark(table, numeric)
    if mark == ",":
        table.format += ", decimal commas"
    return mark


def finished(X: Any, table: Table, features: list[int], rows: Index, encoding: Encoding) -> Any:
    """Those rows of the features' numbers, with every digit and with their categories encoded."""
    X = cells.with_long_integers(X, table, features)
    if len(rows) < table.height:
        X = X[rows]
    return one_hot.encode(X, table, features, rows, encoding)


def _labels(columns: Columns, roles: Roles, obstacles: Obstacles) -> Labels | None:
    """The labels of the complete rows. What is wrong with them joins the other obstacles."""
    table = obstacles.table
    label = columns.label
    assert label is not None
    obstacles.add_gaps(label, label_gaps(table, label))
    # If the run is to be refused, judge the rows that the advice would leave.
    rows = obstacles.complete_rows(set(obstacles.to_ignore) if obstacles.problems else ())
    if not len(rows):
        return None
    try:
        labels = read_labels(table, label, rows, roles.positive, obstacles.mark)
    except InputError as error:
        problem = str(error)
        if len(rows) < table.height:
            problem += f" This counts the {len(rows):,} complete row(s) only."
    else:
        classes = [*labels.negative, *labels.positive]
        if roles.label is not None or len(classes) == 2 or float not in map(type, classes):
            return labels
        problem = (
            f"The label would be {table.title(label)}, but that holds measurements, not classes. "
            "Choose with --label, or solve svr for a regression."
        )
    is_searched = roles.label is None and table.names and table.width <= SEARCHED
    if is_searched and (candidates := two_valued(table, columns.features)):
        problem += f" These have two values: {listed(map(table.name, candidates))}."
    obstacles.problems.append(problem)
    return None


def _encoding(table: Table, features: list[int], encoded: set[Any], rows: Index) -> Encoding:
    places = [j for j, column in enumerate(features) if column in encoded]
    encoding = {j: Categories.of(table, features[j], rows) for j in places}
    if encoding:
        names = listed(table.name(features[j]) for j in places)
        count = sum(len(categories.names) for categories in encoding.values())
        table.notes.append(f"encoded the categories in {names} as {count:,} columns of 0 and 1")
    for j, categories in encoding.items():
        if is_free_text(len(categories.names), len(rows)):
            table.notes.append(
                f"{table.title(features[j])} has {len(categories.names):,} values in "
                f"{len(rows):,} rows, which lets the model learn rows by heart; see --ignore"
            )
    return encoding

"""Give each column of a table its role: feature, label, weight, row name or none."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto

from qpforms.cli.files import libsvm, numerals
from qpforms.cli.files.numerals import fold
from qpforms.cli.files.table import Column, Table, listed
from qpforms.data.inputs import MAX_COLUMNS
from qpforms.errors import InputError

LABEL_NAMES = ("label", "class", "target")
INDEX_NAMES = ("", "Unnamed: 0")  # as pandas and R write their index, and as pandas reads it back
NONE = "none"  # as --id or --label, this keeps as a feature the column that would be taken
# Such names as patient_id, ID number and PassengerId, but not acid or VALID.
_ID_NAME = re.compile(r"(?i:^id[ _.-]|[ _.-]id$)|[a-z]I[dD]$")


class Target(Enum):
    """What a program needs of the label column."""

    NONE = auto()
    CLASSES = auto()
    NUMBERS = auto()


@dataclass(frozen=True)
class Roles:
    """What the user says about the columns."""

    label: str | None = None
    positive: list[str] = field(default_factory=list)
    ignore: list[str] = field(default_factory=list)
    weights: str | None = None
    id: str | None = None
    decimal: str | None = None
    one_hot: bool = False
    drop_incomplete: bool = False
    precomputed: bool = False


@dataclass(frozen=True)
class Columns:
    features: list[int]
    label: Column | None = None
    weight: Column | None = None
    id: Column | None = None
    ignored: list[Column] = field(default_factory=list)


def assign(table: Table, roles: Roles, target: Target) -> Columns:
    require_size(table)
    ignored = _ignored(table, roles.ignore)
    label = _find(table, roles.label, "--label")
    if roles.label is not None and label is None and target is not Target.NONE:
        raise InputError(f"--label {NONE} is for the programs that take no labels.")
    weight = table.weight if roles.weights is None else table.find(roles.weights, "--weights")
    if roles.weights is None and weight in ignored:
        weight = None
    row_id = _find(table, roles.id, "--id")
    taken = [column for column in (*ignored, weight, label) if column is not None]
    if len(set(taken)) < len(taken) or (row_id is not None and row_id in (weight, label)):
        raise InputError("--label, --weights, --id and --ignore must name different columns.")

    taken += [] if row_id is None else [row_id]
    names_of_rows = [] if _is_none(table, roles.id) else row_name_columns(table, taken)
    if row_id is None and names_of_rows:
        row_id = names_of_rows[0]
    taken += [*names_of_rows, *empty_columns(table, taken)]
    left_out = {*taken, *table.withheld}
    features = [k for k in range(table.width) if k not in left_out]
    if 0 not in left_out:
        features = _kernel_columns(table, roles.precomputed) or features
    if roles.label is None and features:
        label = _default_label(table, features, taken, target)
        features = [k for k in features if k != label]
    if not features:
        raise InputError(f"No column of the {table.width} is left for the features.")
    unused = [c for c in (*table.withheld, *table.vectors) if c != label and c not in taken]
    return Columns(features, label, weight, row_id, [*ignored, *unused])


def require_size(table: Table) -> None:
    if 0 in table.cells.shape or table.width > MAX_COLUMNS:
        raise InputError(
            f"The table has {table.height:,} rows and {table.width:,} columns, but needs "
            f"a row, and from 1 to {MAX_COLUMNS:,} columns."
        )


def row_name_columns(table: Table, taken: list[Column]) -> list[Column]:
    """The columns that name the rows, and so would only mislead as features."""
    named = [*enumerate(table.names or ()), *((name, name) for name in table.vectors)]
    found = [
        column for column, name in named if column not in taken and _is_id(table, column, name)
    ]
    for column in found:
        table.notes.append(f"left out {table.title(column)} as an id; --id {NONE} keeps it")
    index = table.row_names
    if table.names and table.names[0] in INDEX_NAMES and any(table.texts(0)):
        index = 0
    if index is not None and index not in (*taken, *found):
        table.notes.append(f"left out {table.title(index)}, an index that only labels the rows")
        found.append(index)
    return found


def empty_columns(table: Table, taken: list[Column]) -> list[int]:
    """The columns of a text file that have neither a name nor a value."""
    if table.lines is None or table.is_sparse:
        return []
    unnamed = [k for k in range(table.width) if table.name(k) == k and k not in taken]
    empty = [k for k in unnamed if table.cells[0, k] == "" and not any(table.texts(k))]
    table.notes += [f"left out column {k}, which is empty" for k in empty]
    return empty


def two_valued(table: Table, positions: list[int]) -> list[int]:
    return [k for k in positions if len(_values(table, k)) == 2]


def _ignored(table: Table, options: list[str]) -> list[Column]:
    names = []
    for text in options:
        names += [text] if table.matches(text) else text.split(",")
    return list(dict.fromkeys(table.find(name, "--ignore") for name in names))


def _find(table: Table, given: str | None, option: str) -> Column | None:
    return None if given is None or _is_none(table, given) else table.find(given, option)


def _is_none(table: Table, given: str | None) -> bool:
    return given is not None and fold(given) == NONE and not table.matches(given)


def _is_id(table: Table, column: Column, name: str) -> bool:
    """Whether it is called id; or called like one, with no cell twice and none with a fraction."""
    if fold(name) == "id":
        return True
    if not _ID_NAME.search(name):
        return False
    cells = table.texts(column)
    has_fractions = any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", cell) for cell in cells)
    return len(set(cells)) == len(cells) and not has_fractions


def _kernel_columns(table: Table, precomputed: bool) -> list[int] | None:
    """The columns of LIBSVM's precomputed layout that go with its rows, in their order."""
    serials = libsvm.serial_numbers(table)
    if serials and precomputed:
        table.notes.append("read index 0 as each row's serial number")
        return serials
    if serials and sorted(serials) == list(range(1, table.width)):
        raise InputError(
            "The rows start with 0:serial, as LIBSVM writes a kernel's values. Use "
            "--kernel precomputed, or --ignore 0 to take those values as features."
        )
    return None


def _default_label(
    table: Table, features: list[int], taken: list[Column], target: Target
) -> Column | None:
    """The format's own label, a column that is called or looks like one, or the last."""
    offered = [column for column in table.labels if column not in taken]
    if len(offered) == 1:
        return offered[0]
    if offered and target is not Target.NONE:
        raise InputError(f"Choose the labels with --label: {listed(map(table.name, offered))}.")
    if table.first_index is not None and not table.labels:
        if target is not Target.NONE:
            raise InputError("These LIBSVM rows start with no label, but the program needs one.")
        return None

    last = features[-1]
    named = [k for k in features if table.names and fold(table.names[k]) in LABEL_NAMES]
    if target is Target.NUMBERS:
        return named[-1] if named else last
    likely = named[-1] if named else _two_words(table, features)
    if target is Target.CLASSES:
        if likely != last and two_valued(table, [last]):
            raise InputError(
                f"The label may be {table.title(likely)} or the last, {table.title(last)}. "
                "Choose with --label."
            )
        return likely
    if len(features) == 1:
        return None
    values = _values(table, likely)
    if named or likely in table.levels or (values and all(map(_is_word, values))):
        return likely
    if len(values) == 2:
        table.notes.append(
            f"{table.title(likely)} is a feature here; if it is a label, use --label {likely}"
        )
    return None


def _two_words(table: Table, features: list[int]) -> int:
    """The only column of words, if it has two and the last has not two values; else the last."""
    last = features[-1]
    if table.is_sparse:
        wordy = [k for k, own in table.levels.items() if k in features and any(map(_is_word, own))]
    else:
        wordy = [k for k in features if _is_word(_first_value(table, k))]
    if len(wordy) != 1 or two_valued(table, [last]):
        return last
    values = _values(table, wordy[0])
    return wordy[0] if len(values) == 2 and all(map(_is_word, values)) else last


def _first_value(table: Table, column: int) -> str:
    return next((str(c) for c in table.column(column) if not numerals.is_missing(str(c))), "")


def _is_word(cell: str) -> bool:
    """Whether the cell can be no number, not even one with a unit, such as 5% or 3 kg."""
    lettered = any(map(str.isalpha, cell)) and not cell.lstrip("+-−.,")[:1].isdigit()
    return lettered and fold(cell) not in (*numerals.TRUTH, "inf", "-inf")


def _values(table: Table, column: int) -> set[str]:
    """The different values in a column, gaps aside."""
    return set(map(fold, set(table.texts(column)))) - numerals.MISSING

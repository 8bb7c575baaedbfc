"""The files that a command's options name, as data sets."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qpforms.cli.arguments import DECIMALS
from qpforms.cli.files.columns import Roles, Target
from qpforms.cli.files.dataset import Dataset, select
from qpforms.cli.files.delimited import Layout
from qpforms.cli.files.formats import read_table
from qpforms.cli.files.header import HeaderDoubt
from qpforms.cli.files.new_rows import layout_like, select_like
from qpforms.cli.files.table import Table
from qpforms.errors import InputError

WINE = "Wine (UCI), min-max scaled"


def load(arguments: Namespace, target: Target) -> tuple[Dataset, Dataset | None]:
    """The rows to solve on, and any to predict. A fault in either file shows before the solve."""
    layout = _layout(arguments)
    roles = _roles(arguments)
    with _naming(arguments.file):
        training = select(read_table(arguments.file, layout), roles, target)
    new = None
    if arguments.predict:
        with _naming(arguments.predict):
            table = _read_new(arguments.predict, layout_like(training, layout))
            new = select_like(training, table, roles, target)
    has_text = any(dataset and dataset.table.lines is not None for dataset in (training, new))
    if layout != Layout() and not has_text:
        raise InputError("--encoding, --delimiter, --skip and --header are for text files only.")
    return training, new


def load_wine(arguments: Namespace) -> Dataset:
    from sklearn import datasets
    from sklearn.preprocessing import minmax_scale

    if (_layout(arguments), _roles(arguments)) != (Layout(), Roles()):
        raise InputError("The options for columns and text files need a FILE.")
    X = minmax_scale(datasets.load_wine(return_X_y=True)[0])
    return select(Table("", X), Roles(), Target.NONE)


def _read_new(path: Path, layout: Layout) -> Table:
    try:
        return read_table(path, layout)
    except HeaderDoubt as error:  # the usual advice would change how the first file is read
        remedy = "Give both files the same header, or use --no-header if neither has one."
        raise InputError(f"{error.doubt} {remedy}") from None


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _layout(arguments: Namespace) -> Layout:
    return Layout(arguments.encoding, arguments.delimiter, arguments.skip, arguments.header)


def _roles(arguments: Namespace) -> Roles:
    return Roles(
        label=arguments.label,
        positive=arguments.positive,
        ignore=arguments.ignore,
        weights=arguments.weights,
        id=arguments.id,
        decimal=DECIMALS.get(arguments.decimal),
        one_hot=arguments.one_hot,
        drop_incomplete=arguments.drop_incomplete,
        precomputed=arguments.kernel == "precomputed",
    )

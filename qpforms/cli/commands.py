"""`qpforms check` and `qpforms solve`. Each returns its report, and whether it succeeded."""

import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any

from qpforms.backends import dispatch
from qpforms.checks.propositions import check_propositions
from qpforms.cli import outputs, reports
from qpforms.cli.arguments import DECIMALS
from qpforms.cli.files.dataset import Dataset, Roles, select
from qpforms.cli.files.delimited import Layout
from qpforms.cli.files.formats import read_table
from qpforms.cli.files.table import Table
from qpforms.data import inputs
from qpforms.data.data import Data
from qpforms.data.kernels.matrix import Budget
from qpforms.data.named_kernels import find_kernel
from qpforms.engine import OWN_SOLVERS, Settings
from qpforms.errors import InputError
from qpforms.form.programs import Program, find_program
from qpforms.form.task import Task

WINE = "Wine (UCI), min-max scaled"


def check(arguments: Namespace) -> tuple[str, bool]:
    nu = inputs.read_nu(arguments.nu)
    C = inputs.read_cost(arguments.C)
    solver = arguments.solver
    if arguments.file is None:
        source = WINE
        dataset = _wine(arguments)
        solvers = [solver, "clarabel"] if solver in OWN_SOLVERS else ["auto", solver]
    else:
        source = str(arguments.file)
        dataset = _read(arguments, False)
        solvers = [solver]
    kernel = _kernel(arguments, _data(dataset))
    options = {"nu": nu, "C": C, "weights": dataset.weights, "kernel": kernel}
    found = {name: check_propositions(dataset.X, solver=name, **options) for name in solvers}
    show = reports.checks_json if arguments.json else reports.checks_text
    succeeded = all(check.verdict in ("holds", "not_applicable") for check in found[solvers[0]])
    return show(reports.describe(source, dataset, kernel), found), succeeded


def solve(arguments: Namespace) -> tuple[str, bool]:
    program = find_program(arguments.program)
    value = _parameter(program, arguments)
    settings = Settings.read(arguments.solver, arguments.tol, arguments.time_limit)
    if arguments.positive and not program.labelled:
        raise InputError(f"--positive is for two classes, but {program.name} takes no labels.")
    outputs.require_writable(arguments.file, arguments.table, arguments.plot)
    dataset = _read(arguments, program.labelled)
    data = _data(dataset)
    data = data.with_kernel(_kernel(arguments, data), Budget())
    solution = dispatch.run(Task(program, data, value), settings).solution(settings.tol)

    if solution.status == "optimal":
        outputs.write(solution, dataset, arguments.table, arguments.plot)
    elif arguments.table or arguments.plot:
        print(f"qpforms: Wrote no file, as the status is {solution.status!r}.", file=sys.stderr)
    show = reports.solution_json if arguments.json else reports.solution_text
    read = reports.describe(str(arguments.file), dataset, data.kernel)
    return show(read, solution), solution.status == "optimal"


def _parameter(program: Program, arguments: Namespace) -> float:
    for name in ("C", "nu"):
        if getattr(arguments, name) is not None and name != program.parameter:
            takes = f"--{program.parameter}" if program.parameter else "neither --C nor --nu"
            raise InputError(f"--{name} was given, but {program.name} takes {takes}.")
    if program.parameter == "nu":
        return inputs.read_nu(0.5 if arguments.nu is None else arguments.nu)
    if program.parameter == "C":
        return inputs.read_cost(1.0 if arguments.C is None else arguments.C)
    return float("inf")


def _layout(arguments: Namespace) -> Layout:
    return Layout(arguments.encoding, arguments.delimiter, arguments.skip, arguments.header)


def _roles(arguments: Namespace) -> Roles:
    decimal = DECIMALS.get(arguments.decimal)
    return Roles(arguments.label, arguments.positive, arguments.ignore, arguments.weights, decimal)


def _read(arguments: Namespace, labelled: bool) -> Dataset:
    try:
        table = read_table(arguments.file, _layout(arguments))
        return select(table, _roles(arguments), labelled=labelled)
    except (InputError, OSError) as error:
        raise InputError(f"{arguments.file}: {getattr(error, 'strerror', error)}") from None


def _wine(arguments: Namespace) -> Dataset:
    from sklearn.datasets import load_wine
    from sklearn.preprocessing import minmax_scale

    if (_layout(arguments), _roles(arguments)) != (Layout(), Roles()):
        raise InputError("The options for columns and text files need a FILE.")
    X = minmax_scale(load_wine(return_X_y=True)[0])
    return select(Table("", X), Roles(), labelled=False)


def _data(dataset: Dataset) -> Data:
    labels = dataset.labels
    signs = labels.signs if labels else None
    data = Data.read(dataset.X, signs, dataset.weights, labelled=bool(labels), copy=False)
    names = dataset.table.names and tuple(dataset.table.names[k] for k in dataset.features)
    return replace(data, classes=labels.classes if labels else None, columns=names or None)


def _kernel(arguments: Namespace, data: Data) -> Any:
    settings: dict[str, Any] = {"gamma": "scale", "degree": 3, "coef0": 0.0}
    takes = {"rbf": ["gamma"], "poly": list(settings)}.get(arguments.kernel, [])
    for name in settings:
        if (given := getattr(arguments, name)) is not None:
            if name not in takes:
                raise InputError(f"--{name} has no meaning with --kernel {arguments.kernel}.")
            settings[name] = given
    return find_kernel(data, arguments.kernel, **settings)

"""`qpforms check` and `qpforms solve`. Each returns its report, and whether it succeeded."""

import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any

from qpforms.backends import dispatch
from qpforms.checks.propositions import check_propositions
from qpforms.cli import loading, outputs, reports
from qpforms.cli.files.columns import Target
from qpforms.cli.files.dataset import Dataset
from qpforms.cli.files.new_rows import on_common_columns
from qpforms.cli.predictions import Prediction, constant_prediction
from qpforms.data import inputs
from qpforms.data.data import Data
from qpforms.data.kernels.matrix import Budget
from qpforms.data.named_kernels import find_kernel
from qpforms.engine import OWN_SOLVERS, Settings
from qpforms.errors import InputError
from qpforms.form.programs import Program, find_program
from qpforms.form.task import Task
from qpforms.results.solution import Solution

# Each parameter's default, and the function that checks it.
PARAMETERS = {
    "C": (1.0, inputs.read_cost),
    "nu": (0.5, inputs.read_nu),
    "epsilon": (0.1, inputs.read_epsilon),
}


def check(arguments: Namespace) -> tuple[str, bool]:
    nu = inputs.read_nu(arguments.nu)
    C = inputs.read_cost(arguments.C)
    solver = arguments.solver
    if arguments.file is None:
        source = loading.WINE
        dataset = loading.load_wine(arguments)
        solvers = [solver, "clarabel"] if solver in OWN_SOLVERS else ["auto", solver]
    else:
        source = str(arguments.file)
        dataset, _ = loading.load(arguments, Target.NONE)
        solvers = [solver]
    kernel = _kernel(arguments, _data(dataset))
    options = {"nu": nu, "C": C, "weights": dataset.weights, "kernel": kernel}
    found = {name: check_propositions(dataset.X, solver=name, **options) for name in solvers}
    show = reports.checks_json if arguments.json else reports.checks_text
    succeeded = all(check.verdict in ("holds", "not_applicable") for check in found[solvers[0]])
    return show(reports.describe(source, dataset, kernel), found), succeeded


def solve(arguments: Namespace) -> tuple[str, bool]:
    program = find_program(arguments.program)
    parameters = _parameters(program, arguments)
    settings = Settings.read(arguments.solver, arguments.tol, arguments.time_limit)
    if arguments.positive and not program.labelled:
        takes = "numbers" if program.regression else "no labels"
        raise InputError(f"--positive is for two classes, but {program.name} takes {takes}.")
    sources = [path for path in (arguments.file, arguments.predict) if path]
    outputs.require_writable(sources, arguments.table, arguments.plot)
    dataset, new = loading.load(arguments, _target(program))
    data = _data(dataset)
    kernel = _kernel(arguments, data)  # its default gamma must not depend on the new rows
    if new and new.X.shape[1] != dataset.X.shape[1]:
        by_distance = arguments.kernel == "rbf" or program.name == "svdd"
        dataset, new = on_common_columns(dataset, new, by_distance)
        data = _data(dataset)
    data = data.with_kernel(kernel, Budget())
    solution = dispatch.run(Task.at(program, data, parameters), settings).solution(settings.tol)

    succeeded = solution.status == "optimal"
    prediction = None
    if succeeded:
        prediction = new and Prediction.of(solution, new)
        _write(arguments, solution, dataset, prediction)
    elif arguments.table or arguments.plot or new:
        undone = "Wrote no file" if new is None else "Predicted nothing and wrote no file"
        print(f"qpforms: {undone}, as the status is {solution.status!r}.", file=sys.stderr)
    show = reports.solution_json if arguments.json else reports.solution_text
    read = reports.describe(str(arguments.file), dataset, data.kernel)
    predicted = prediction and reports.describe_prediction(str(arguments.predict), prediction)
    return show(read, solution, constant_prediction(solution, dataset), predicted), succeeded


def _parameters(program: Program, arguments: Namespace) -> dict[str, float]:
    values = {}
    for name, (default, read) in PARAMETERS.items():
        given = getattr(arguments, name)
        if name in program.parameters:
            values[name] = read(default if given is None else given)
        elif given is not None:
            takes = " and ".join(f"--{own}" for own in program.parameters) or "no parameter"
            raise InputError(f"--{name} was given, but {program.name} takes {takes}.")
    return values


def _target(program: Program) -> Target:
    if program.regression:
        return Target.NUMBERS
    return Target.CLASSES if program.labelled else Target.NONE


def _write(
    arguments: Namespace, solution: Solution, dataset: Dataset, prediction: Prediction | None
) -> None:
    contents = {}
    if arguments.table:
        from qpforms.cli import row_table  # it imports pandas, which most runs can do without

        if prediction:
            contents[arguments.table] = row_table.of_prediction(prediction)
        else:
            contents[arguments.table] = row_table.of_solution(solution, dataset)
    if arguments.plot:
        contents[arguments.plot] = outputs.picture(solution, arguments.plot)
    outputs.write(contents)


def _data(dataset: Dataset) -> Data:
    labels = dataset.labels
    data = Data.read(
        dataset.X,
        labels.signs if labels else dataset.targets,
        dataset.weights,
        labelled=labels is not None,
        regression=dataset.targets is not None,
        copy=False,
    )
    names = dataset.names
    columns = tuple(map(str, names)) if names else None
    data = replace(data, classes=labels.classes if labels else None, columns=columns)
    if len(dataset.rows) == dataset.table.height:
        return data
    import pandas

    return replace(data, index=pandas.Index(dataset.rows))  # rows keep their numbers in the file


def _kernel(arguments: Namespace, data: Data) -> Any:
    settings: dict[str, Any] = {"gamma": "scale", "degree": 3, "coef0": 0.0}
    takes = {"rbf": ["gamma"], "poly": list(settings)}.get(arguments.kernel, [])
    for name in settings:
        if (given := getattr(arguments, name)) is not None:
            if name not in takes:
                raise InputError(f"--{name} has no meaning with --kernel {arguments.kernel}.")
            settings[name] = given
    return find_kernel(data, arguments.kernel, **settings)

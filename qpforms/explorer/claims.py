"""The propositions that bear on the explorer's chosen program."""

from qpforms.checks.propositions import (
    check_proposition_1,
    check_proposition_2,
    check_proposition_3,
)
from qpforms.checks.verdicts import Check
from qpforms.results.solution import Solution


def checks_of(solution: Solution | None) -> list[Check]:
    """Each check has the very program that is drawn as one of its sides."""
    if solution is None or solution.program is None or solution.data is None:
        return []
    X = solution.data.points.X
    value = solution.parameter or 0.0
    kernel = solution.kernel
    match solution.program.name:
        case "one_class_nu":
            return [check_proposition_1(X, value, kernel=kernel)]
        case "one_class_c":
            return [check_proposition_3(X, value, kernel=kernel)]
        case "paired":
            return [check_proposition_2(X, value, kernel=kernel)]
        case "paired_no_offset":
            return [
                check_proposition_2(X, value, kernel=kernel),
                check_proposition_3(X, 2 * value, kernel=kernel),
            ]
    return []

"""The six programs in LaTeX, with their equation numbers and sizes."""

from qpforms.data.kernels.functions import RBF, Kernel, Polynomial, Precomputed
from qpforms.programs.statement import Statement

_F = r"\langle w, x_i \rangle"
_NORM = r"\tfrac12 \lVert w \rVert^2"
_SUM = r"\sum_{i=1}^{n} s_i\,"
_PAIRED = rf"{_NORM} + C {_SUM}(\xi_i + \xi_{{i+n}})"
_SLACK = (r"\xi_i \ge 0", r"\beta_i")
_SLACKS = (r"\xi_i \ge 0, \quad \xi_{i+n} \ge 0", r"\beta_i, \beta_{i+n}")

# The variables, the objective, and each constraint with its multiplier.
_Printed = tuple[str, str, list[tuple[str, str]]]
_PROGRAMS: dict[str, _Printed] = {
    "one_class_nu": (
        r"w, \xi, \rho",
        rf"{_NORM} + \frac{{1}}{{\nu S}} {_SUM}\xi_i - \rho",
        [(rf"{_F} \ge \rho - \xi_i", r"\alpha_i"), _SLACK],
    ),
    "one_class_c": (
        r"w, \xi",
        rf"{_NORM} + C {_SUM}\xi_i",
        [(rf"{_F} \ge 1 - \xi_i", r"\alpha_i"), _SLACK],
    ),
    "soft_margin": (
        r"w, b, \xi",
        rf"{_NORM} + C {_SUM}\xi_i",
        [(rf"y_i ({_F} + b) \ge 1 - \xi_i", r"\alpha_i"), _SLACK],
    ),
    "hard_margin": ("w, b", _NORM, [(rf"y_i ({_F} + b) \ge 1", r"\alpha_i")]),
    "paired": (
        r"w, b, \xi",
        _PAIRED,
        [
            (rf"{_F} + b \ge 1 - \xi_i", r"\alpha_i"),
            (rf"{_F} - b \ge 1 - \xi_{{i+n}}", r"\alpha_{i+n}"),
            _SLACKS,
        ],
    ),
    "paired_no_offset": (
        r"w, \xi",
        _PAIRED,
        [
            (rf"{_F} \ge 1 - \xi_i", r"\alpha_i"),
            (rf"{_F} \ge 1 - \xi_{{i+n}}", r"\alpha_{i+n}"),
            _SLACKS,
        ],
    ),
}
_NU_ZERO: _Printed = (r"w, \rho", rf"{_NORM} - \rho", [(rf"{_F} \ge \rho", r"\alpha_i")])


def problem(statement: Statement) -> str:
    program, data, value = statement.program, statement.data, statement.value
    is_limit = program.parameter == "nu" and not statement.has_slack
    variables, objective, constraints = _NU_ZERO if is_limit else _PROGRAMS[program.name]
    numbers = "), (".join(program.equations)
    lines = [rf"\min_{{{variables}}} \quad & {objective} && \text{{({numbers})}}"]
    for i, (constraint, multiplier) in enumerate(constraints):
        lead = "" if i else r"\text{subject to} \quad"
        lines.append(rf"{lead} & {constraint} && [{multiplier}]")
    body = r" \\ ".join(lines)

    sizes = [f"n = {_count(data.rows.n)}", f"d = {_count(data.points.d)}"]
    if program.parameter:
        symbol = r"\nu" if program.parameter == "nu" else "C"
        sizes.append(rf"{symbol} \text{{ unset}}" if value is None else _equals(symbol, value))
    if (data.weights[data.kept] == 1).all():
        body = body.replace(r"s_i\,", "").replace(r"\nu S", r"\nu n")
    else:
        sizes.append(_equals(r"S = \textstyle\sum_i s_i", data.weights.sum()))
    if data.kernel is not None:
        body = body.replace(" x_i ", r" \varphi(x_i) ")
        sizes.append(_kernel(data.kernel))
    footer = r", \quad ".join(sizes)
    body = rf"\begin{{aligned}} {body} \end{{aligned}}"
    return rf"$\displaystyle \begin{{array}}{{l}} {body} \\[1ex] {footer} \end{{array}}$"


def _kernel(kernel: Kernel) -> str:
    if isinstance(kernel, RBF):
        return rf"k(x, x') = \exp(-{_number(kernel.gamma)} \, \lVert x - x' \rVert^2)"
    if isinstance(kernel, Polynomial):
        inner = rf"{_number(kernel.gamma)} \, \langle x, x' \rangle + {_number(kernel.coef0)}"
        return rf"k(x, x') = ({inner})^{{{kernel.degree}}}"
    return rf"k \text{{ {'precomputed' if isinstance(kernel, Precomputed) else 'given'}}}"


def _equals(symbol: str, value: float) -> str:
    return f"{symbol} = {_number(value)}"


def _number(value: float) -> str:
    digits, _, exponent = f"{float(value):.6g}".partition("e")
    return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits


def _count(count: int) -> str:
    return f"{count:,}".replace(",", "{,}")

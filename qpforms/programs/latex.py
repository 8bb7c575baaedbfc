"""The named programs in LaTeX, with their equation numbers and sizes."""

from typing import NamedTuple

from qpforms.data.kernels.functions import RBF, Kernel, Polynomial, Precomputed
from qpforms.programs.statement import Statement
from qpforms.results import text


class _Line(NamedTuple):
    formula: str
    multiplier: str = ""
    number: str = ""


class _Printed(NamedTuple):
    variables: str
    objective: _Line
    constraints: list[_Line]


_F = r"\langle w, x_i \rangle"
_NORM = r"\tfrac12 \lVert w \rVert^2"
_HALF_SQUARE = r"\tfrac12 \lVert x_i \rVert^2"
_SUM = r"\sum_{i=1}^{n} s_i\,"
_HINGES = rf"{_NORM} + C {_SUM}\xi_i"
_NU_HINGES = rf"{_NORM} + \frac{{1}}{{\nu S}} {_SUM}\xi_i - \rho"
_DOUBLE_HINGES = rf"{_NORM} + C {_SUM}(\xi_i + \xi_{{i+n}})"
_FIRST, _SECOND = r"\alpha_i", r"\alpha_{i+n}"
_SLACK = _Line(r"\xi_i \ge 0", r"\beta_i")
_SLACKS = _Line(r"\xi_i \ge 0, \quad \xi_{i+n} \ge 0", r"\beta_i, \beta_{i+n}")
_TUBE = [
    _Line(rf"y_i - {_F} - b \le \varepsilon + \xi_i", _FIRST),
    _Line(rf"{_F} + b - y_i \le \varepsilon + \xi_{{i+n}}", _SECOND),
    _SLACKS,
]
_SYMBOLS = {"C": "C", "nu": r"\nu", "epsilon": r"\varepsilon"}

# The parts of a dual, in LaTeX and in words.
_SIGNED = {
    "one class": (r"\alpha_i", "αᵢ"),
    "two classes": (r"\alpha_i y_i", "αᵢ yᵢ"),
    "paired": (r"(\alpha_i + \alpha_{i+n})", "(αᵢ + αᵢ₊ₙ)"),
    "regression": (r"(\alpha_i - \alpha_{i+n})", "(αᵢ − αᵢ₊ₙ)"),
}
_LINEAR = {
    "one": (r"\sum_i \alpha_i", "Σ αᵢ"),
    "zero": ("", ""),
    "targets": (r"\sum_{i=1}^{n} y_i (\alpha_i - \alpha_{i+n})", "Σ yᵢ (αᵢ − αᵢ₊ₙ)"),
    "half squares": (rf"\sum_i \alpha_i \, {_HALF_SQUARE}", "Σ αᵢ ½‖xᵢ‖²"),
}
_NU_CAPS = {False: (r"s_i\,\frac{1}{\nu S}", "1/(νS) sᵢ"), True: (r"s_i\,\frac{1}{S}", "1/S sᵢ")}
_MASSES = {
    "one class": ("1", "1", r"-\rho"),
    "two classes": (r"\nu", "ν", r"-\rho"),
    "regression": (r"C \nu S", "CνS", r"\varepsilon"),
}

_PROGRAMS = {
    "one_class_nu": _Printed(
        r"w, \xi, \rho",
        _Line(_NU_HINGES, number="(1)"),
        [_Line(rf"{_F} \ge \rho - \xi_i", _FIRST), _SLACK],
    ),
    "one_class_c": _Printed(
        r"w, \xi", _Line(_HINGES, number="(2)"), [_Line(rf"{_F} \ge 1 - \xi_i", _FIRST), _SLACK]
    ),
    "soft_margin": _Printed(
        r"w, b, \xi",
        _Line(_HINGES, number="(3), (31.7)"),
        [_Line(rf"y_i ({_F} + b) \ge 1 - \xi_i", _FIRST), _SLACK],
    ),
    "hard_margin": _Printed(
        "w, b", _Line(_NORM, number="(31.11)"), [_Line(rf"y_i ({_F} + b) \ge 1", _FIRST, "(31.4)")]
    ),
    "paired": _Printed(
        r"w, b, \xi",
        _Line(_DOUBLE_HINGES, number="(4)"),
        [
            _Line(rf"{_F} + b \ge 1 - \xi_i", _FIRST, "(5)"),
            _Line(rf"{_F} - b \ge 1 - \xi_{{i+n}}", _SECOND, "(6)"),
            _SLACKS,
        ],
    ),
    "paired_no_offset": _Printed(
        r"w, \xi",
        _Line(_DOUBLE_HINGES, number="(7)"),
        [
            _Line(rf"{_F} \ge 1 - \xi_i", _FIRST),
            _Line(rf"{_F} \ge 1 - \xi_{{i+n}}", _SECOND),
            _SLACKS,
        ],
    ),
    "nu_svc": _Printed(
        r"w, b, \xi, \rho",
        _Line(rf"{_NORM} - \nu \rho + \frac{{1}}{{S}} {_SUM}\xi_i"),
        [_Line(rf"y_i ({_F} + b) \ge \rho - \xi_i", _FIRST), _SLACK],
    ),
    "svr": _Printed(r"w, b, \xi", _Line(_DOUBLE_HINGES), _TUBE),
    "nu_svr": _Printed(
        r"w, b, \xi, \varepsilon", _Line(rf"{_DOUBLE_HINGES} + C \nu S \varepsilon"), _TUBE
    ),
    "svdd": _Printed(
        r"w, \xi, \rho",
        _Line(_NU_HINGES),
        [_Line(rf"{_F} \ge \rho + {_HALF_SQUARE} - \xi_i", _FIRST), _SLACK],
    ),
}


def problem(statement: Statement) -> str:
    variables, objective, constraints = _PROGRAMS[statement.program.name]
    if statement.values.get("nu") == 0:  # the limit without slack
        variables = r"w, \rho"
        objective = objective._replace(formula=rf"{_NORM} - \rho")
        constraints = [_Line(constraints[0].formula.removesuffix(r" - \xi_i"), _FIRST)]
    return _typeset(statement, rf"\min_{{{variables}}}", objective, constraints)


def dual(statement: Statement) -> str:
    objective, *constraints = (_Line(tex, *rest) for tex, _, *rest in _dual_lines(statement))
    return _typeset(statement, r"\max_\alpha", objective, constraints)


def dual_in_words(statement: Statement) -> str:
    lines = [[words, number] for _, words, _, number in _dual_lines(statement)]
    leads = ["maximise", "subject to", *[""] * len(lines)]
    table = text.table([[lead, *line] for lead, line in zip(leads, lines, strict=False)], "  ")
    data = statement.data
    if (data.weights == 1).all():
        table = table.replace(" sᵢ", "").replace("S", "n")
    table = table if data.kernel is None else table.replace("xᵢ", "φ(xᵢ)")
    return f"Dual of {text.title(statement.program, data.kernel, statement.values)}\n{table}"


def _dual_lines(statement: Statement) -> list[tuple[str, str, str, str]]:
    """The objective and each constraint: in LaTeX, in words, its multiplier and its number."""
    program = statement.program
    signed, signed_words = _SIGNED[program.layout]
    linear, linear_words = _LINEAR[program.margin]
    if program.name == "svr":
        linear, linear_words = (
            rf"{linear} - \varepsilon \sum_i \alpha_i",
            f"{linear_words} − ε Σ αᵢ",
        )
    square = rf"- \tfrac12 \Big\lVert \sum_{{i=1}}^{{n}} {signed} x_i \Big\rVert^2"
    words = f"{linear_words} − ½‖Σ {signed_words} xᵢ‖²".strip()
    lines = [(f"{linear} {square}", words, "", "(31.17)" * (program.name == "soft_margin"))]

    cap, cap_words = (
        (r"s_i\,C", "C sᵢ") if "C" in program.parameters else _NU_CAPS[program.labelled]
    )
    if statement.has_slack:
        lines.append((rf"0 \le \alpha_i \le {cap}", f"0 ≤ αᵢ ≤ {cap_words}", r"\xi_i", ""))
    else:
        lines.append((r"\alpha_i \ge 0", "αᵢ ≥ 0", "", ""))
    if "b" in program.offsets:
        signed, signed_words = _SIGNED["regression" if program.paired else program.layout]
        lines.append((rf"\sum_{{i=1}}^{{n}} {signed} = 0", f"Σ {signed_words} = 0", "b", ""))
    if "nu" in program.parameters:
        mass, mass_words, multiplier = _MASSES[program.layout]
        lines.append((rf"\sum_i \alpha_i = {mass}", f"Σ αᵢ = {mass_words}", multiplier, ""))
    return lines


def _typeset(statement: Statement, lead: str, objective: _Line, constraints: list[_Line]) -> str:
    data = statement.data
    leads = [rf"{lead} \quad", r"\text{subject to} \quad", *[""] * len(constraints)]
    lines = []
    for start, line in zip(leads, [objective, *constraints], strict=False):
        multiplier = f"[{line.multiplier}]" if line.multiplier else ""
        number = rf"\text{{{line.number}}}" if line.number else ""
        lines.append(f"{start} & {line.formula} && {multiplier} && {number}")
    body = r" \\ ".join(lines)

    sizes = [f"n = {_count(len(data.weights))}", f"d = {_count(data.points.d)}"]
    values = statement.values
    for name in statement.program.parameters:
        symbol = _SYMBOLS[name]
        sizes.append(
            _equals(symbol, values[name]) if name in values else rf"{symbol} \text{{ unset}}"
        )
    if (data.weights == 1).all():
        body = body.replace(r"s_i\,", "").replace(r"\nu S", r"\nu n").replace("{S}", "{n}")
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

import subprocess
import sys
from xml.etree import ElementTree

import cvxpy as cp
import pandas as pd
import pytest
from conftest import blobs, build, may_fall_short

import qpforms as qp
from qpforms.estimators import SoftMarginSVM


def parse(thing):
    return ElementTree.fromstring(f"<root>{thing._repr_html_()}</root>")


def words(element):
    return "".join(element.itertext())


def cells(table):
    return [[words(cell) for cell in row] for row in table.iter("tr")]


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("one_class_nu", ["(1)", r"\frac{1}{\nu n}", r"\ge \rho - \xi_i", r"\nu = 0.3"]),
        ("one_class_c", ["(2)", r"\langle w, x_i \rangle \ge 1 - \xi_i", "C = 1"]),
        ("soft_margin", ["(3), (31.7)", r"y_i (\langle w, x_i \rangle + b) \ge 1 - \xi_i"]),
        ("hard_margin", ["(31.11)", r"+ b) \ge 1 && [\alpha_i] && \text{(31.4)}"]),
        ("paired", ["(4)", r"- b \ge 1 - \xi_{i+n} && [\alpha_{i+n}] && \text{(6)}"]),
        ("nu_svc", [r"- \nu \rho + \frac{1}{n}", r"\ge \rho - \xi_i"]),
        ("svr", [r"\le \varepsilon + \xi_{i+n}", r"\varepsilon = 0.1"]),
        ("nu_svr", [r"C \nu n \varepsilon", r"\nu = 0.3"]),
        ("svdd", [r"\tfrac12 \lVert x_i \rVert^2"]),
        ("paired_no_offset", ["(7)", r"\rangle \ge 1 - \xi_{i+n}"]),
    ],
)
def test_a_problem_shows_its_program(name, terms):
    problem = build(name, *blobs(0))
    latex = problem._repr_latex_()
    assert all(term in latex for term in [*terms, "n = 40", "d = 3"])
    assert (r"\xi" in latex) == ("xi" in problem.var_dict)
    assert latex.count("{") == latex.count("}") and "s_i" not in latex


def test_latex_follows_weights_kernels_parameters_and_the_limit():
    X, C = [1.0, 2.0, 3.0], cp.Parameter(nonneg=True)
    weighted = qp.one_class_nu(X, 0.5, weights=[2, 0, 3], kernel=qp.RBF(2e-7))._repr_latex_()
    terms = (r"\nu S", "s_i = 5", "n = 3", r"\varphi(x_i)", r"2 \times 10^{-7}")
    assert all(term in weighted for term in terms)
    assert r"\xi" not in qp.one_class_nu(X, 0)._repr_latex_()
    problem = qp.one_class_c(X, C)
    assert "unset" in problem._repr_latex_()
    C.value = 2.5
    assert "C = 2.5" in problem._repr_latex_()


def test_a_solution_says_why_each_row_is_a_support_vector():
    # The pair at 0.5 cancels, so w = 1 and b = 0 rest on the rows at ±1.
    root = parse(qp.solve(qp.soft_margin([-1, 1, 5, 0.5, 0.5], list("abbab"), C=1)))
    values, support = map(cells, root.iter("table"))
    assert "✓ optimal" in words(root)
    assert dict(values)["objective"] == "2.5" and "complementarity" in dict(values)["kkt"]
    assert sorted(support[1:]) == [
        ["0", "a", "-1", "0", "0.5", "0.5", "on the margin"],
        ["1", "b", "1", "0", "0.5", "0.5", "on the margin"],
        ["3", "a", "0.5", "1.5", "1", "0", "violates the margin"],
        ["4", "b", "0.5", "0.5", "1", "0", "violates the margin"],
    ]


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        (None, ""),
        (qp.RBF(0.5), ", RBF(0.5)"),
        (qp.Polynomial(2, 1, 3), ", Polynomial(2, 1, 3)"),
        (qp.Precomputed(), ", precomputed kernel"),
        (lambda A, B: A @ B.T, ", custom kernel"),
    ],
)
def test_titles_name_the_kernel(kernel, name):
    X, y = [[2, 1], [1, 2]], [0, 1]
    problem, fitted = qp.soft_margin(X, y, 2, kernel=kernel), SoftMarginSVM(2, kernel=kernel)
    for solution in (qp.solve(problem), fitted.fit(X, y).solution_):
        assert solution.title == f"soft_margin (3), C = 2{name}" and solution.kernel == kernel
    assert qp.path(problem).title == f"soft_margin (3){name}"


def test_names_and_labels_stay_text():
    X = pd.DataFrame([[0, 1], [2, 0]], columns=["<b>a</b>", r"$x$ \(y\)"])
    root = parse(qp.solve(qp.soft_margin(X, ["<script>", "$$&amp;$$"], C=1)))
    assert all(name in words(root) for name in [*X.columns, "<script>", "$$&amp;$$"])
    assert not {"b", "script"} & {element.tag for element in root.iter()}
    assert all(piece == "$" or "$" not in piece for piece in root.itertext())


def test_output_stays_short():
    X, y = blobs(0, n=50_000, d=12)
    frame = pd.DataFrame(X, columns=[f"{k}{'long' * 1000}" for k in range(12)])
    for thing in (qp.solve(qp.soft_margin(frame, y, C=1)), qp.check_propositions(frame)):
        assert len(list(parse(thing).iter("tr"))) <= 20
        assert len(thing._repr_html_()) < 12_000


@may_fall_short
def test_every_kind_of_solution_shows_its_state():
    X, y = blobs(0)
    x = cp.Variable(name="status")
    states = {
        "hulls meet": qp.solve(qp.hard_margin(X, y)),
        "no classifier exists": qp.solve(qp.one_class_c(X - X.mean(axis=0), C=1)),
        "? inaccurate": qp.certify(qp.soft_margin(X, y, C=1), w=[1, 1, 1]),
        "status3": qp.solve(cp.Problem(cp.Minimize(cp.square(x - 3)))),
        "of 80": qp.solve(qp.paired(X, C=1, kernel=qp.RBF(1))),
        "on the margin": qp.solve(qp.hard_margin(*blobs(0, separable=True))),
    }
    for phrase, solution in states.items():
        assert phrase in words(parse(solution))


def test_a_report_shows_each_verdict_with_its_evidence():
    report = qp.check_propositions([1, 5, 8], nu=0, C=1 / 8)
    cards = list(parse(report))
    for card, check in zip(cards, report, strict=True):
        assert all(part in words(card) for part in (check.name, check.verdict, check.reason))
        assert len(cells(card)) == 1 + len(check.solutions)
    assert "1 in case IIIa" in words(cards[1])
    wrong = qp.check_proposition_3([1, 5, 8], C=0.001, paired_C=0.001)
    assert "✗ fails" in words(parse(wrong))
    assert "distance 1.4e-02" in words(parse(wrong))  # w = C·Σx, against twice that


def test_display_needs_no_extra_and_the_rest_names_it():
    script = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "anywidget", "traitlets", "IPython"]))
from qpforms import *
problem = one_class_c([1, 2], C=1)
assert problem._repr_latex_() and solve(problem)._repr_html_()
for call in (lambda: plot.boundary(solve(problem)), lambda: explore([1, 2])):
    try:
        call()
    except ImportError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.count('pip install ".[notebook]"') == 2

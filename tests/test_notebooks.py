"""Every notebook runs, bears out its text, reads without a kernel and survives changes."""

from pathlib import Path

import nbclient
import nbformat
import pytest
from matplotlib import pyplot

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))

# Run after each notebook's last cell, on its own variables.
CLAIMS = {
    "1-tour": """
assert all(answer.status == "optimal" for answer in [*answers, edited])
assert np.allclose(smaller.w, solution.w) and solution.to_frame().case.nunique() == 3
assert np.isclose(edited.dual["prior"], (edited.objective - relaxed.objective) / epsilon, rtol=1e-3)
assert edited.gap < 1e-12 and edited.w_error < 1e-9 and constraints.active.iloc[-1]
""",
    "2-soft-margins": """
assert abs(-hard.b / hard.w[0] - 4) < 0.2 and (hard.predict(x) != y).sum() == 2
assert np.isclose(lagrangian(w, 100.0, xi + 7), solution.objective) and np.allclose(alpha + beta, C)
assert np.allclose([b_dual, dual.dual["balance"]], b)
assert np.isclose(dual.objective, solution.objective)
""",
    "3-one-class-and-paired": """
assert first and second and third and separable and wrong.verdict == "fails"
assert abs(second.b - 0.25) < 1e-14  # the check steps inside the interval by its error bound
assert centred.verdict == qp.check_separable(X).verdict == "not_applicable"
assert thresholds == sorted(thresholds) and thresholds[-1] == 1
""",
    "4-real-data": """
assert claims == ["optimal"] * 3 and [a.status for a in answers[:2]] == ["inaccurate"] * 2
assert all((a.predict(X) == -1).sum() <= 3 for a in answers[:2]) and len(best.violators) == 56
assert (answers[0].alpha > 50 * C).sum() == 1 and qp.solve(problem, "clarabel").status == "optimal"
assert svc.fit_status_ == 0 and judged.objective > 1.001 * exact.objective
""",
    "5-smo-and-kernels": """
assert report and (np.diff(steps.objective) > -1e-14).all() and (np.diff(steps.gap) > 0).any()
assert curved.w is None and small.b > 0
""",
    "6-paths-and-fractions": """
assert np.allclose(paired.breakpoints, single.breakpoints / 2) and apart < 1e-12
assert low < high and np.isclose(qp.c_to_nu(X, (low + high) / 2), 0.5)
assert accuracy.max() > max(accuracy.iloc[0], accuracy.iloc[-1])
assert first.w == (Fraction(2, 3),) * 2 and C == Fraction(1, 2) and nudged.verdict == "fails"
assert report and [check.distance for check in report] == [0, 0, 0]
""",
    "7-your-own-programs": """
assert solution.solver == "native" and solution.gap < 1e-12 and solution.w_error < 1e-9
assert price > 0 and (tangent <= np.array(objectives) + 1e-9).all()
assert np.isclose(objectives[-1], plain.objective)
assert np.allclose([dual.objective, dual.primal["fairness"]], [solution.objective, price])
assert np.allclose(dual.primal["alpha"], solution.alpha)
assert equal and unequal.verdict == "fails" and found.X.tolist() == [[1]]
assert [str(side.exact.primal["w"][0]) for side in found.check.solutions] == ["2/3", "3/5"]
""",
}

STANDARDISE = "measurements = (measurements - measurements.mean(axis=0)) / measurements.std(axis=0)"
# A reader's change to the cell of parameters, and what must then be true at the end.
CHANGES = [
    ("1-tour", "C = 0.01", "np.allclose(smaller.w, solution.w)"),
    ("2-soft-margins", "C = 0.001", "np.isnan(b_dual)"),
    ("3-one-class-and-paired", "nu = 0.05; cloud = X", "not first and not separable and third"),
    ("4-real-data", STANDARDISE, "len(best.violators) <= nu * len(X) <= len(best.support)"),
    ("5-smo-and-kernels", "C = 0.1; gamma = 5", "last < 6 and report and small.b > 0"),
    ("6-paths-and-fractions", "nu = Fraction(1, 10)", "nudged and second.w[0] == Fraction(1, 2)"),
    ("7-your-own-programs", "limit = 5; share = 0.5", "price == 0 and unequal and found is None"),
]


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def figures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    stored, fresh = (nbformat.read(path, as_version=4) for _ in range(2))
    fresh.cells.append(nbformat.v4.new_code_cell(CLAIMS[path.stem]))
    nbclient.execute(fresh)

    assert figures(stored) == figures(fresh) > 0, "run `make notebooks`"
    counts = [cell.execution_count for cell in stored.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    assert not [output for output in outputs(stored) if output.get("name") == "stderr"]
    assert not [output for output in outputs(fresh) if "Warning" in output.get("text", "")]


@pytest.mark.parametrize(("name", "change", "claim"), CHANGES, ids=[row[0] for row in CHANGES])
def test_a_notebook_survives_a_change_of_its_parameters(name, change, claim):
    """The cells run here, since a kernel would take longer to start than they do to run."""
    pyplot.switch_backend("agg")
    (path,) = [each for each in NOTEBOOKS if each.stem == name]
    variables = {}
    for cell in nbformat.read(path, as_version=4).cells:
        if cell.cell_type == "code":
            exec(cell.source, variables)
        if "parameters" in cell.metadata.get("tags", []):
            exec(change, variables)
        pyplot.close("all")
    assert eval(claim, variables)

"""Saved objects open whole: those of this version, and the files that qpforms 0.1 wrote."""

import gzip
import importlib.util
import io
import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import cvxpy as cp
import dask.array as da
import joblib
import numpy as np
import pytest
from conftest import blobs

import qpforms as qp
from qpforms import version0
from qpforms.estimators import SoftMarginSVM
from qpforms.results import storage

FOLDER = Path(__file__).parent / "version0"
spec = importlib.util.spec_from_file_location("write", FOLDER / "write.py")
write = importlib.util.module_from_spec(spec)
spec.loader.exec_module(write)


def unpickled(name):
    return pickle.loads(gzip.decompress((FOLDER / name).read_bytes()))


EXPECTED = unpickled("expected.pickle.gz")
LOADERS = {
    "pickle": lambda: unpickled("things.pickle.gz"),
    "joblib": lambda: joblib.load(FOLDER / "things.joblib"),
}


@pytest.fixture(scope="module", params=list(LOADERS))
def old(request):
    return LOADERS[request.param]()


@pytest.fixture(scope="module")
def new():
    return write.things()


def assert_same(found, expected, where=""):
    if isinstance(expected, dict):
        assert set(found) >= set(expected), where
        for key in expected:
            assert_same(found[key], expected[key], f"{where} {key}")
    elif isinstance(expected, list | tuple):
        assert len(found) == len(expected), where
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, where)
    elif np.asarray(expected).dtype.kind == "f":
        # A kernel Problem's w is not stored: it is Zᵀα in a factor of K, which is made on opening.
        is_computed = where.endswith(("new scores", "path objective", "kernel problem w"))
        np.testing.assert_allclose(found, expected, rtol=1e-12 * is_computed, err_msg=where)
    else:
        np.testing.assert_equal(found, expected, where)


@pytest.mark.parametrize("name", list(EXPECTED))
def test_format_0_opens_whole_and_can_be_saved_again(old, name):
    assert_same(write.describe(old[name]), EXPECTED[name], name)
    assert_same(write.describe(pickle.loads(pickle.dumps(old[name]))), EXPECTED[name], name)


def test_format_0_problems_solve_and_models_refit(old, new):
    for name in ("problem", "solved problem", "kernel problem", "fractions problem"):
        assert qp.solve(old[name]).objective == pytest.approx(qp.solve(new[name]).objective)
    assert qp.solve(old["fractions problem"], exact=True).exact.objective == (
        qp.solve(new["fractions problem"], exact=True).exact.objective
    )
    refitted = old["unfitted model"].fit(write.X, write.y)
    assert refitted.solution_.status == "optimal"


def test_a_format_0_dask_model_keeps_its_classifier_and_certificate(old):
    model, expected = old["dask model"], SoftMarginSVM().fit(write.X, write.y)
    assert model.solution_.status == "optimal" and model.solution_.gap < 1e-8
    np.testing.assert_allclose(model.coef_, expected.coef_)
    np.testing.assert_array_equal(model.predict(write.X), expected.predict(write.X))


def test_format_0_opens_with_no_import_before_it():
    script = f"import joblib; print(joblib.load({str(FOLDER / 'things.joblib')!r})['rbf'].status)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "optimal\n"


def test_no_module_has_a_name_that_format_0_uses():
    root = Path(qp.__file__).parent
    for name in version0.OLD_MODULES:
        path = root.joinpath(*name.split("."))
        assert not path.with_suffix(".py").exists() and not (path / "__init__.py").exists()


@pytest.mark.parametrize("name", list(EXPECTED))
def test_this_format_loses_nothing_and_names_only_public_classes(new, name, tmp_path):
    thing, named = new[name], set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    joblib.dump(thing, tmp_path / "thing")
    copies = Noting(io.BytesIO(pickle.dumps(thing))).load(), joblib.load(tmp_path / "thing", "r")
    for copy in copies:
        assert_same(write.describe(copy), write.describe(thing), name)
    own = {(module, name) for module, name in named if module.startswith("qpforms")}
    public = {("qpforms", name) for name in qp.__all__}
    assert own <= public | {("qpforms.estimators", name) for name in qp.estimators.__all__}


@pytest.mark.parametrize("name", ["rbf", "problem", "path", "linear model"])
def test_a_newer_format_is_refused(new, name, monkeypatch):
    monkeypatch.setattr(storage, "FORMAT", storage.FORMAT + 1)
    saved = pickle.dumps(new[name])
    monkeypatch.undo()
    with pytest.raises(qp.QPFormsError, match="Upgrade qpforms"):
        pickle.loads(saved)


def test_per_row_results_are_compact_and_exact():
    X, y = blobs(0, n=100_000)
    model = SoftMarginSVM().fit(X, y)
    saved = pickle.dumps(model)
    assert len(saved) < 12 * len(X)
    copy = pickle.loads(saved)
    assert copy.solution_.to_frame().equals(model.solution_.to_frame())
    np.testing.assert_array_equal(copy.dual_coef_, model.dual_coef_)
    np.testing.assert_array_equal(copy.support_, model.support_)


def test_a_problem_saved_with_its_variables_still_owns_them():
    C = cp.Parameter(nonneg=True, value=1.0)
    problem = qp.soft_margin([0, 1, 3, 4], [0, 0, 1, 1], C)
    problem, w, C = pickle.loads(pickle.dumps((problem, problem.var_dict["w"], C)))
    C.value = 0.01
    problem.solve()
    assert w.value == pytest.approx([0.06])


def test_a_dask_model_opens_even_if_its_graph_does_not(monkeypatch):
    X, y = blobs(0, 200)
    model = SoftMarginSVM().fit(da.from_array(X, chunks=(70, 3)), y)
    saved = pickle.dumps(model)
    assert "qpforms.blocks" not in {str(text)[:14] for _, text, _ in pickletools.genops(saved)}
    alpha = pickle.loads(saved).solution_.alpha
    np.testing.assert_array_equal(alpha.compute(), model.solution_.alpha.compute())
    monkeypatch.delattr("qpforms.blocks.parts.AllMultipliers")
    copy = pickle.loads(saved)
    assert copy.solution_.alpha is None and copy.solution_.gap == model.solution_.gap
    np.testing.assert_array_equal(copy.predict(X), model.predict(X))

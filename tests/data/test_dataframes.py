"""Rows and columns keep the names that a dataframe gave them."""

import datetime

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import blobs
from numpy.testing import assert_allclose

import qpforms as qp
from qpforms.estimators import SoftMarginSVM

X = pd.DataFrame({"x": [0.0, 1, 3, 4]}, index=[3, 0, 2, 1])
NAMED = X.set_axis(["ann", "bob", "cy", "di"])
LABELS = ["no", "no", "yes", "yes"]


@pytest.mark.parametrize(
    "solve",
    [
        lambda: qp.solve(qp.soft_margin(X, LABELS, C=10)),
        lambda: qp.solve(qp.soft_margin(X.x, LABELS, C=10, kernel=qp.Polynomial(1))),
        lambda: qp.solve(qp.soft_margin(pa.Table.from_pandas(X), LABELS, C=10)),
        lambda: qp.path(qp.soft_margin(X, LABELS, C=1)).at(10),
        lambda: SoftMarginSVM(C=10).fit(X, LABELS).solution_,
    ],
)
def test_results_join_to_the_callers_dataframe(solve):
    joined = X.join(solve().to_frame())
    assert joined.x[joined.alpha > 0].tolist() == [1, 3]
    assert joined.label.tolist() == joined.prediction.tolist() == LABELS


def test_displays_name_rows_by_the_index_and_row_sets_stay_positions():
    solution = qp.solve(qp.soft_margin(NAMED, LABELS, C=10))
    assert solution.support.tolist() == [1, 2]
    assert "2: bob, cy" in repr(solution) and ">bob<" in solution._repr_html_()
    assert "rows ann, bob, cy" in repr(qp.solve(qp.hard_margin(NAMED[:3], [0, 1, 0])))


@pytest.mark.parametrize(
    "call",
    [
        lambda: qp.one_class_c(NAMED.replace(3, np.nan), 1),
        lambda: qp.soft_margin(NAMED, [0, 0, None, 1], 1),
        lambda: qp.one_class_c(NAMED, 1, weights=[1, 1, -1, 1]),
        lambda: SoftMarginSVM().fit(NAMED, LABELS, sample_weight=[1, 1, np.inf, 1]),
        lambda: SoftMarginSVM().fit(NAMED, LABELS).predict(NAMED.replace(3, np.nan)),
    ],
)
def test_messages_name_rows_by_the_index(call):
    with pytest.raises(qp.InputError, match="row 'cy'"):
        call()


@pytest.mark.parametrize(
    "rows", [NAMED, X, X.to_numpy(), X.set_axis(pd.MultiIndex.from_product([["a", "b"], [1, 2]]))]
)
def test_a_paired_programs_second_half_says_which_row_it_mirrors(rows):
    frame = qp.solve(qp.paired(rows, C=1)).to_frame()
    assert frame.mirrors[:4].isna().all()
    assert frame.mirrors[4:].tolist() == list(getattr(rows, "index", range(4)))
    assert frame.label.tolist() == [1] * 4 + [-1] * 4


def test_an_estimators_table_knows_the_rows_of_weight_zero():
    model = SoftMarginSVM().fit(X, LABELS, sample_weight=[0, 1, 1, 1])
    assert model.solution_.to_frame().case[3] == "zero weight"


@pytest.mark.parametrize(
    "call",
    [
        lambda other: qp.soft_margin(X, other, C=1),
        lambda other: qp.soft_margin(X, other.to_frame(), C=1),
        lambda other: qp.one_class_c(X, C=1, weights=other),
        lambda other: qp.check_proposition_3(X, C=1, weights=other),
        lambda other: qp.path(qp.soft_margin(X, [0, 0, 1, 1], C=1)).score(X, other),
    ],
)
def test_an_index_in_another_order_is_refused(call):
    other = pd.Series([0, 0, 1, 1])
    with pytest.raises(qp.InputError, match=r"another order.*\.loc\[X.index\].*to_numpy"):
        call(other)
    call(other.loc[X.index])
    call(other.set_axis(list("abcd")))


def test_estimators_match_rows_by_position():
    assert_allclose(SoftMarginSVM(C=10).fit(X, pd.Series([0, 0, 1, 1])).coef_, [[1]])


def test_zero_weights_do_not_shift_the_rows_of_an_edited_program_or_a_dual():
    problem = qp.soft_margin([9, 0, 1, 3, 4], [0, 0, 0, 1, 1], C=10, weights=[0, 1, 1, 1, 1])
    edited = qp.solve(
        cp.Problem(problem.objective, [*problem.constraints, problem.var_dict["w"] >= -100])
    )
    for solution in (edited, qp.solve(qp.dual(problem))):
        assert solution.alpha == pytest.approx([0, 0, 0.5, 0.5, 0], abs=1e-6)
    assert len(edited.xi) == len(edited.beta) == 5


def test_integer_column_names_in_another_order_are_refused():
    rows, y = blobs(0)
    frame = pd.DataFrame(rows)
    model = SoftMarginSVM().fit(frame, y)
    for method in (model.predict, model.decision_function):
        with pytest.raises(qp.InputError, match="columns"):
            method(frame[[2, 1, 0]])


def test_an_arrow_table_does_not_train_on_its_pandas_index():
    table = pa.Table.from_pandas(X)
    model = SoftMarginSVM(C=10).fit(table, LABELS)
    assert model.n_features_in_ == 1 and model.predict(table).tolist() == LABELS


@pytest.mark.parametrize(
    "when", [datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1), datetime.timedelta(1)]
)
@pytest.mark.parametrize("library", [pl.DataFrame, pa.table])
def test_dates_are_refused(library, when):
    with pytest.raises(qp.InputError, match="column 'day'"):
        qp.one_class_c(library({"x": [1.0, 2.0], "day": [when, when]}), 1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_a_masked_label_in_a_column_is_missing():
    y = np.ma.array([[0], [0], [1], [1]], mask=[0, 1, 0, 0])
    with pytest.raises(qp.InputError, match="missing"):
        SoftMarginSVM().fit(X, y)


def test_an_array_with_an_empty_dask_graph_is_in_memory():
    class InMemory:  # as xarray's are
        def __dask_graph__(self):
            return None

        def __array__(self, dtype=None, copy=None):
            return X.to_numpy()

    assert_allclose(qp.solve(qp.soft_margin(InMemory(), LABELS, C=10)).w, [1])

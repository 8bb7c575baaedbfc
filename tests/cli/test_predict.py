"""`--predict` reads a second file as the first was read."""

import gzip
from pathlib import Path

import numpy as np
import pandas
import pytest
from conftest import blobs
from numpy.testing import assert_allclose
from running import open_shell

import qpforms as qp

shell = pytest.fixture(open_shell)

# Its scores are dose − 2.
TRAIN = "id,dose,age,outcome\n1,0,5,no\n2,1,5,no\n3,3,5,yes\n4,4,5,yes\n"
SOLVE = "solve soft_margin train --C 10 --predict new"
NEW = pandas.DataFrame({"age": [7, 8], "dose": [0.5, 6]})


@pytest.mark.parametrize(
    "content",
    [
        "id,dose,age,outcome\n8,0.5,7,no\n9,6,8,yes\n",
        "id,dose,age,outcome\n8,0.5,7,\n9,6,8,?\n",
        "Outcome,AGE,remark,Dose\nNO,7,,0.5\nYES,8,fine,6\n",
        "New patients, 12:30\n\nage;dose\n7;0,5\n;\n8;6\n",
        "8,0.5,7,no\n9,6,8,yes\n",
        "8,0.5,7\n9,6,8\n",
        "0.5 7\n6 8\n",
        "1:0.5\n1:6 2:8\n",
        "@relation r\n@attribute age real\n@attribute dose real\n@data\n{1 .5}\n{0 8,1 6}\n",
        NEW.to_csv(),
        NEW.to_parquet(),
        gzip.compress(NEW.to_csv(index=False).encode("utf-16")),
    ],
    ids=range(12),
)
def test_the_new_file_may_be_laid_out_otherwise(shell, content):
    shell.write("train", TRAIN)
    shell.write("new", content)
    prediction = shell.json(SOLVE)["prediction"]
    assert prediction["predicted"] == ["no", "yes"]
    assert_allclose(prediction["scores"], [-1.5, 4], atol=1e-9)
    assert prediction["accuracy"] == (1 if prediction["judged"] else None)


def test_the_table_and_the_report_hold_the_new_rows(shell):
    shell.write("train", TRAIN)
    shell.write("new", "dose,age,outcome,id\n5,1,no,a\n,1,no,b\n0,1,no,c\n0,1,,d\n0,1,=odd,e\n")
    assert "new: The cell at line 3, row 1, column 'dose' is empty" in shell.refusal(SOLVE)
    table = shell.table(f"{SOLVE} --drop-incomplete")
    assert_allclose(list(map(float, table.pop("score"))), [3, -2, -2, -2])
    assert table == {
        "id": list("acde"),
        "row": list("0234"),
        "line": list("2456"),
        "label": ["no", "no", "", "'=odd"],
        "predicted": ["yes", "no", "no", "no"],
    }
    report = shell.text(f"{SOLVE} --drop-incomplete")
    for part in ("left out 1 of 5", "'no' (3 rows)", "50.00% on 2 rows", "'=odd' were"):
        assert part in report


def test_categories_are_those_of_the_training_file(shell):
    shell.write("train", "site,x,y\neast,0,a\nnorth,1,b\nsouth,0,a\nnorth,0,b\n")
    shell.write("new", "x,site\n2,SOUTH\n0,west\n1,north\n")
    found = shell.json(f"{SOLVE} --one-hot")
    rows = np.array([[0, 0, 1, 2], [0, 0, 0, 0], [0, 1, 0, 1]])
    assert_allclose(found["prediction"]["scores"], rows @ found["w"] + found["b"], atol=1e-12)
    assert "unseen in training ('west') in 1 row" in found["prediction"]["input"]["notes"][0]


def test_options_for_the_first_files_top_cost_the_second_no_rows(shell):
    shell.write("train", "2,2\n400,410,y\n0,5,no\n1,5,no\n3,5,yes\n4,5,yes\n")
    for content in ("0.5,7\n6,8\n", "410,400\n7,0.5\n8,6\n"):
        shell.write("new", content)
        found = shell.json(f"{SOLVE} --skip 1 --header")
        assert_allclose(found["prediction"]["scores"], [-1.5, 4], atol=1e-9)


@pytest.mark.parametrize(
    ("train", "new"),
    [
        ("-1 2:1\n-1 1:1 2:1\n1 1:3 2:1\n", "1 1:6\n"),
        ("-1 2:1\n-1 1:1 2:1\n1 1:3 2:1\n", "1 1:6 9:4\n"),
        ("-1 0:1\n-1 0:1 1:1\n1 0:1 1:3\n", "1 1:6\n"),
    ],
    ids=["narrower", "wider", "from 0"],
)
def test_libsvm_indices_mean_the_same_in_both_files(shell, train, new):
    shell.write("train", train)
    shell.write("new", new)
    assert_allclose(shell.json(SOLVE)["prediction"]["scores"], [4])


def test_an_index_unseen_in_training_adds_to_an_rbf_distance(shell):
    shell.write("train", "-1 1:1\n1 1:3\n1 1:4\n")
    shell.write("new", "1 1:3 2:1\n")
    found = shell.json(f"{SOLVE} --kernel rbf")
    X = np.array([[1, 0], [3, 0], [4, 0]])
    expected = qp.solve(qp.soft_margin(X, [-1, 1, 1], C=10, kernel=qp.RBF(1 / X[:, 0].var())))
    assert_allclose(found["prediction"]["scores"], expected.decision_function([[3, 1]]), rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("dose,weight\n1,2\n", "needs the columns 'age'"),
        ("dose,age,age\n1,2,3\n", "some share one"),
        ("1,2,3,4,5\n", "has 5 column(s), but needs 2 or 3 or 4"),
        ("dose,age\nlow,2\nhigh,3\n", "held numbers in training"),
        ("dose,age\n", "no rows"),
        ("0,1\n5,1\n", "Give both files the same header"),
        ("", "empty"),
    ],
)
def test_a_new_file_that_does_not_fit_is_named(shell, content, message):
    shell.write("train", TRAIN)
    shell.write("new", content)
    refusal = shell.refusal(f"{SOLVE} --one-hot --table rows.csv")
    assert refusal.startswith("qpforms: new: ") and message in refusal
    assert not Path("rows.csv").exists()


def test_the_new_file_is_never_overwritten(shell):
    shell.write("train", TRAIN)
    shell.write("new", TRAIN)
    assert "input file" in shell.refusal(f"{SOLVE} --table new")


@pytest.mark.parametrize("name", qp.PROGRAMS)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_predicting_the_training_file_repeats_its_table(shell, name, kernel):
    X, y = blobs(0, separable=True)
    pandas.DataFrame(X, columns=list("abc")).assign(target=y).to_csv("train", index=False)
    command = f"solve {name} train --kernel {kernel}"
    own = shell.table(command)
    again = shell.table(f"{command} --predict train")
    column = "predicted" if name.endswith("svr") else "score"
    assert_allclose(np.double(again[column]), np.double(own[column][:40]), atol=1e-9)


def test_a_final_point_does_not_make_a_new_class(shell):
    shell.write("old.csv", "x,y\n0,low\n1,low\n3,high\n4,high\n")
    shell.write("later.csv", "x,y\n0,low.\n1,high.\n")
    assert (
        shell.json("solve soft_margin old.csv --predict later.csv")["prediction"]["accuracy"] == 0.5
    )

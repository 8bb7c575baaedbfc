"""Tables with words, missing cells and columns that name the rows."""

import re

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reading import read
from running import open_shell

import qpforms as qp
from qpforms import InputError
from qpforms.cli.files import one_hot

shell = pytest.fixture(open_shell)


def passengers(n=60):
    rng = np.random.default_rng(0)
    frame = pandas.DataFrame(
        {
            "PassengerId": np.arange(n) + 1,
            "Survived": rng.integers(2, size=n),
            "Name": [f'O\'Hara, Mr. "Al"; no {k}' for k in range(n)],
            "Sex": rng.choice(["male", "female"], n),
            "Age": rng.integers(2, 140, n) / 2,
            "Ticket": [f"{'A/5 ' * (k % 4 == 0)}{21171 + k}" for k in range(n)],
            "Cabin": [f"C{k}" if k % 5 == 1 else None for k in range(n)],
            "Alone": pandas.array(rng.random(n) < 0.5, dtype="boolean"),
            "Port": rng.choice(["S", "C", "Q"], n),
        }
    )
    frame.loc[[0, 7], "Age"] = np.nan
    frame.loc[9, "Port"] = None
    frame.loc[11, "Alone"] = None
    return frame


SAVES = {
    "commas": lambda frame: frame.to_csv(index=False),
    "tabs and NA": lambda frame: frame.to_csv(index=False, sep="\t", na_rep="NA"),
    "semicolons": lambda frame: "Passengers\n\n" + frame.to_csv(sep=";", decimal=","),
    "Parquet": lambda frame: frame.to_parquet(),
}


@pytest.mark.parametrize("save", SAVES)
def test_one_refusal_names_every_obstacle_and_its_advice_works(shell, save):
    frame = passengers()
    shell.write("data", SAVES[save](frame))
    command = "solve soft_margin data --label survived"
    refusal = shell.refusal(command)
    for name in ("Name", "Sex", "Age", "Ticket", "Cabin", "Alone", "Port"):
        assert f"column {name!r}" in refusal
    advice = re.search(r"add: (.*)", refusal)[1]
    assert advice == "--ignore Name,Ticket,Cabin --one-hot --drop-incomplete"
    assert "leaves out 4 of the 60 rows" in refusal

    found = shell.json(f"{command} {advice}")
    complete = frame[["Sex", "Age", "Alone", "Port"]].dropna()
    X = pandas.get_dummies(complete, prefix_sep="=")[found["input"]["features"]].astype(float)
    expected = qp.solve(qp.soft_margin(X, frame["Survived"][X.index], C=1))
    assert X.shape == (56, 7) and found["input"]["dropped_rows"] == [0, 7, 9, 11]
    assert_allclose(found["w"], expected.w, atol=1e-8)
    assert "left out 4 of 60 rows" in shell.text(f"{command} {advice}")
    table = shell.table(f"{command} {advice}")
    assert table["row"] == list(map(str, X.index))
    assert table["PassengerId"] == list(map(str, X.index + 1))


def test_a_wrong_label_is_named_with_the_other_obstacles(shell):
    shell.write("data", passengers().to_csv(index=False))
    refusal = shell.refusal("solve soft_margin data")
    for part in ("'Port' has 3 classes", "two values: 'Survived', 'Sex'", "--one-hot"):
        assert part in refusal


@pytest.mark.parametrize(
    ("cells", "count"),
    [
        ("36 months,60 months", 2),
        ("1st,2nd,3rd,4th", 4),
        ("north,north.,ｎｏｒｔｈ,North,south", 2),
    ],
)
def test_levels_are_encoded_once_each(tmp_path, cells, count):
    rows = [f"{k},{cell},{k % 2}\n" for k, cell in enumerate(2 * cells.split(","))]
    dataset = read(tmp_path / "data", "x,level,y\n" + "".join(rows), one_hot=True)
    assert dataset.X.shape[1] == 1 + count


@pytest.mark.parametrize("minus_one", ["(1)", "1-"])
def test_a_spreadsheets_minus_one_is_the_negative_class(shell, minus_one):
    shell.write("data.csv", f"x,y\n0,{minus_one}\n1,{minus_one}\n3,1\n4,1\n")
    assert shell.json("solve soft_margin data.csv --C 10")["w"] == [1]


def test_dropping_every_row_is_not_advised(shell):
    shell.write("data.csv", "x,y\n0,\n1,\n")
    refusal = shell.refusal("solve soft_margin data.csv")
    assert "2 of 2 cells are missing" in refusal and "--drop-incomplete" not in refusal


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "3o", "4"],
        ["$1", "$2", "$3", "$4"],
        ["5%"] * 4,
        ["1 kg", "2.5 kg", "3kg", "4 kg"],
    ],
)
def test_mistaken_numbers_are_never_encoded(tmp_path, cells):
    content = "x,y\n" + "".join(f"{cell},{k % 2}\n" for k, cell in enumerate(cells))
    with pytest.raises(InputError, match=r"(?s)not a finite number.*--ignore x"):
        read(tmp_path / "data", content, one_hot=True, drop_incomplete=True)


@pytest.mark.parametrize("header", ["cap,smell,kind\n", ""])
@pytest.mark.parametrize("title", ["", "Mushrooms of 2024\n"])
@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_of_words_alone(tmp_path, title, header, separator):
    rows = "flat,none,e\nbell,foul,p\nflat,foul,p\nbell,none,e\n"
    content = title + (header + rows).replace(",", separator)
    dataset = read(tmp_path / "data", content, one_hot=True)
    assert dataset.X.tolist() == [[0, 1, 0, 1], [1, 0, 1, 0], [0, 1, 1, 0], [1, 0, 0, 1]]
    assert dataset.names[0] == ("cap=bell" if header else "0=bell")


@pytest.mark.parametrize("sign", ";| ")
def test_a_list_in_every_row_does_not_change_the_delimiter(tmp_path, sign):
    content = "tags,x,y\nred/big,0,no\nred/big/old,1,no\nred/big,3,yes\n".replace("/", sign)
    dataset = read(tmp_path / "data", content, one_hot=True)
    assert dataset.X.tolist() == [[1, 0, 0], [0, 1, 1], [1, 0, 3]]


def test_the_last_column_of_words_may_be_kept_as_a_feature(tmp_path):
    dataset = read(tmp_path / "data", "x,s\n1,a\n2,b\n", False, label="none", one_hot=True)
    assert dataset.names == ["x", "s=a", "s=b"]
    with pytest.raises(InputError, match="programs that take no labels"):
        read(tmp_path / "data", label="none")


def test_a_kernels_matrix_loses_the_column_of_a_dropped_row(tmp_path):
    content = "1,2,4,a\n2,4,8,\n4,8,16,b\n"
    dataset = read(tmp_path / "data", content, precomputed=True, drop_incomplete=True)
    assert dataset.X.tolist() == [[1, 4], [4, 16]]


def test_letter_case_makes_no_second_category(tmp_path):
    dataset = read(tmp_path / "data", "a,y\nnorth,0\nNorth ,1\nnorth,1\nsouth,0\n", one_hot=True)
    assert dataset.names == ["a=north", "a=south"] and dataset.X[:, 0].tolist() == [1, 1, 1, 0]
    assert "read 'North' in column 'a'" in dataset.table.notes[0]


def test_a_large_encoding_stays_sparse(tmp_path, monkeypatch):
    content = "x,name,y\n" + "".join(f"{k},w{k},{k % 2}\n" for k in range(30))
    small = read(tmp_path / "data", content, one_hot=True)
    monkeypatch.setattr(one_hot, "MAX_DENSE", 100)
    large = read(tmp_path / "data", one_hot=True)
    assert_array_equal(large.X.toarray(), small.X)
    assert "30 values in 30 rows" in large.table.notes[-1]


def test_gaps_count_only_in_the_columns_that_are_used(tmp_path):
    content = "id,x,w,note,y\n,0,1,,a\nb,1,,n,a\nc,2,1,n,\nd,3,2,,b\n"
    roles = {"weights": "w", "ignore": ["note"], "drop_incomplete": True}
    dataset = read(tmp_path / "data", content, **roles)
    assert (dataset.rows.tolist(), dataset.weights.tolist()) == ([0, 3], [1, 2])
    with pytest.raises(InputError, match=r"(?s)Every row has a missing cell.*--ignore z"):
        read(tmp_path / "data", "x,z,y\n1,,a\n2,,b\n", drop_incomplete=True)


@pytest.mark.parametrize("name", ["id", "ID", "Id", "patient_id", "Sample ID", "PassengerId"])
def test_a_column_called_id_is_no_feature(tmp_path, name):
    content = f"dose,{name},y\n0,71,a\n1,85,b\n"
    assert read(tmp_path / "data", content).names == ["dose"]
    assert read(tmp_path / "data", id="none").names == ["dose", name]


@pytest.mark.parametrize(
    ("name", "cells"),
    [("acid", (7, 8)), ("VALID", (0, 1)), ("ward_id", (3, 3)), ("pipe_id", (0.5, 2))],
)
def test_a_column_that_only_sounds_like_an_id_stays(tmp_path, name, cells):
    assert read(tmp_path / "data", f"{name},y\n{cells[0]},a\n{cells[1]},b\n").names == [name]


def test_ids_stay_text_in_a_spreadsheet(shell):
    ids = ["007", "=1+1", "12345678901234567890", "8410"]
    rows = "".join(f"{name},{k},{k // 2}\n" for k, name in enumerate(ids))
    shell.write("data", f"@who,x,y\n{rows}")
    expected = ["'007", "'=1+1", "'12345678901234567890", "8410"]
    assert shell.table("solve soft_margin data --id @WHO")["'@who"] == expected
    shell.write("data", f"score,x,y\n{rows}")
    assert shell.table("solve paired data --id score")["id"] == expected * 2


def test_a_parquet_index_names_the_rows(shell):
    frame = pandas.DataFrame({"who": list("abcd"), "x": range(4), "y": [0, 0, 1, 1]})
    frame.set_index("who").to_parquet("data")
    assert shell.table("solve soft_margin data")["who"] == list("abcd")
    assert shell.table("solve soft_margin data --id who")["who"] == list("abcd")


def test_check_takes_the_same_options(shell):
    shell.write("data", "k,x,site,y\n9,1,n,a\n8,NA,s,a\n7,3,s,b\n6,5,n,b\n")
    found = shell.json("check data --id k --one-hot --drop-incomplete")["input"]
    assert (found["rows"], found["features"]) == (3, ["x", "site=n", "site=s"])


def test_a_constant_classifier_is_said_to_be(shell):
    shell.write("data", "x,y\n0,no\n1,no\n2,yes\n3,no\n4,no\n")
    assert "constant: it predicts 'no'" in shell.text("solve soft_margin data")
    assert shell.json("solve soft_margin data")["constant"]
    assert not shell.json("solve soft_margin data --kernel rbf --C 100")["constant"]

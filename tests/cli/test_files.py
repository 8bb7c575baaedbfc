"""Files as users bring them give the clean file's numbers, or a message that names the cause."""

import os
import zipfile
from pathlib import Path

import numpy as np
import pandas
import pytest
import scipy.sparse
from conftest import bundled_set, public_set
from numpy.testing import assert_array_equal
from reading import read
from sklearn.datasets import dump_svmlight_file

from qpforms import InputError
from qpforms.numerics.arrays import dense

HEADER = "größe,mass,age,kind\n"
BODY = "1.5,1200.25,-3,café\n0.125,80.5,41,tea\n2,950,7,café\n1.75,3000.5,12,tea\n"
X = np.array([[1.5, 1200.25, -3], [0.125, 80.5, 41], [2, 950, 7], [1.75, 3000.5, 12]])
SIGNS = np.array([-1, 1, -1, 1])
FRAME = pandas.DataFrame(X, columns=["größe", "mass", "age"]).assign(kind=["café", "tea"] * 2)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data"


def assert_clean(dataset):
    assert_array_equal(dense(dataset.X), X)
    assert_array_equal(dataset.labels.signs, SIGNS)


def each_line(template):
    return lambda text: "".join(template.format(line) + "\n" for line in text.splitlines())


DIALECTS = {
    "commas": lambda text: text,
    "spaced commas": lambda text: text.replace(",", " , "),
    "quotes": lambda text: each_line('"{}"')(text.replace(",", '","')),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "aligned": lambda text: each_line("  {} ")(text.replace(",", "   ")),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": lambda text: text.replace(",", "\t").replace(".", ","),
    "trailing separator": each_line("{},"),
    "empty first column": each_line(",{}"),
}
HABITS = {
    "none": lambda text: text,
    "CRLF and a mark": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r").rstrip("\r"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n \n\n"),
    "title": lambda text: "Drinks tasted in the year 2024\n\n" + text,
    "title just above": lambda text: "Drinks\n" + text,
    "comments": lambda text: "# made by a script, version 2\n# second line\n" + text,
    "letter case": lambda text: text.replace("tea", "Tea", 1).replace("café", "CAFÉ", 1),
    "accents apart": lambda text: text.replace("é", "e\u0301", 1),
    "minus sign": lambda text: text.replace("-", "−"),
}


@pytest.mark.parametrize("header", [HEADER, ""], ids=["header", "no header"])
@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialects_and_habits_change_nothing(path, dialect, habit, header):
    dataset = read(path, HABITS[habit](DIALECTS[dialect](header + BODY)))
    assert_clean(dataset)
    assert dataset.table.name(dataset.columns.features[0]) in (["größe"] if header else [0, 1])


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Drinks,,,\n,,,\n" + HEADER + BODY + ",,,\n", "skipped line 1"),
        ("Rows,4\nSource,lab 3\n" + HEADER + BODY, "skipped line 2"),
        ("body,,,drink\n" + HEADER + BODY, "skipped line 1"),
        ("Source,our lab,spring,\n" + HEADER + BODY, "skipped line 1"),
        ("größe,,age,kind\n" + BODY, ""),
        ("sep=;\n" + (HEADER + BODY).replace(",", ";"), "sep=;"),
        (FRAME.to_csv(), "labels the rows"),
        (FRAME.set_axis([7, 2, 90, 4]).to_csv(), "labels the rows"),
        (FRAME.set_axis(list("wxyz")).to_csv(), "labels the rows"),
        (FRAME.set_axis([0, 1, 2, "kind"], axis=1).to_csv(index=False), ""),
        (FRAME.set_axis(range(4), axis=1).to_csv(index=False), ""),
        (FRAME.set_axis(range(4), axis=1).to_csv(), "labels the rows"),
        (FRAME.rename(columns={"kind": "Class"}).iloc[:, [3, 0, 1, 2]].to_csv(index=False), ""),
        (FRAME.iloc[:, [3, 0, 1, 2]].to_csv(index=False), ""),
        (BODY.replace("1200.25", '"1,200.25"'), ""),
        (DIALECTS["decimal commas"](BODY).replace("1200", "1.200").replace("3000", "3\xa0000"), ""),
        (BODY.replace("café", "+1", 1).replace("café", "1.0").replace("tea", "10"), ""),
        ("# " + (HEADER + BODY).replace(",", " "), ""),
        (
            "% c\n@RELATION r\n"
            + "".join(f"@attribute {c} real\n" for c in "abcd")
            + "@data\n"
            + BODY,
            "",
        ),
    ],
)
def test_other_layouts_are_read_and_what_is_skipped_is_said(path, content, note):
    dataset = read(path, content)
    assert_clean(dataset)
    assert note in " ".join(dataset.table.notes) and bool(note) == bool(dataset.table.notes)


@pytest.mark.parametrize("header", [HEADER, ""])
@pytest.mark.parametrize("cell", ["", "n/a", "NaN", "inf", "about 3", "1_000", "#DIV/0!", "(3)"])
@pytest.mark.parametrize("row", range(4))
@pytest.mark.parametrize("column", range(3))
def test_a_bad_cell_is_named_wherever_it_is(path, column, row, cell, header):
    rows = [line.split(",") for line in BODY.splitlines()]
    rows[row][column] = cell
    name = repr(HEADER.split(",")[column]) if header else column
    with pytest.raises(
        InputError, match=f"line {row + 1 + bool(header)}, row {row}, column {name}"
    ):
        read(path, header + "\n".join(map(",".join, rows)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows of numbers"),
        (HEADER + "1,2,tea\n" + BODY, "Line 2 has 3 cell"),
        ("1,2,tea\n" + BODY, "Line 1 has 3 cell"),
        (BODY + "1,2,3,tea,5\n", "Line 5 has 5 cell"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "Line 1 has 2 cell"),
        (HEADER + BODY + HEADER + BODY, "line 6, row 4"),
        (HEADER + "m,kg,years,name\n" + BODY, "both look like a header"),
        (HEADER + "?,?,?,?\n" + BODY, "line 2, row 0"),
        (HEADER + "a,b,c,tea\n" + BODY, "line 2, row 0"),
        (BODY.replace("tea", '"tea', 1), "line 2 has a stray or open quote"),
        (BODY.replace("tea", "", 1), "line 2, row 1, column 3.*missing"),
        (BODY.replace("tea", "NA", 1), "line 2, row 1, column 3.*missing"),
        (BODY.replace("tea", "milk", 1), r"3 classes \('café', 'milk', 'tea'\)"),
        ("400,410,420,kind\n" + BODY * 2, "header or a row"),
        ("0,1,2,3\n4,4,5,0\n1,7,2,1\n", "header or a row"),
        ("x\n1,5\n2,25\n", "two columns, or one"),
        ("1.234;a\n2.500;b\n", r"may be 1\.234 or 1234"),
        ("1,234\ta\n2,500\tb\n", r"may be 1\.234 or 1234"),
        ("1,5;a\n2,5;b\n3.5;a\n", "line 3.*decimal comma"),
        ("label,x,flag\n0,1.5,1\n1,2.5,0\n", "may be column 'label' or the last"),
        ("who,x,y\nA,1,0\nB,2,1\n", "(?s)holds words.*--one-hot.*--id"),
        ("1 1:2 2:3\n\n-1 1:x\n1 2:4\n", "Line 3 is no LIBSVM row"),
        ("1 1:2 2:3\n\n-1 1:nan\n", "line 3, row 1, column 0"),
        ("1 1:2\n-1 2000000000:1\n", "2,000,000,000 columns"),
        (bytes(range(256)), "not Parquet, NumPy or plain text"),
        (b"PAR1 cut short", "damaged"),
        (b"\x93NUMPY cut short", "damaged"),
    ],
)
def test_doubt_or_damage_is_named(path, content, message):
    with pytest.raises(InputError, match=message):
        read(path, content)


SMALL, LARGE = "1,2\n3,1\n2,5\n4,4\n", "1800,2500\n3100,950\n2047,1200\n"
FRACTIONS = "1.5,2.25,7.5\n3.5,1,0.25\n2,5.5,1.75\n"


@pytest.mark.parametrize(
    ("first", "body", "reading"),
    [
        ("2019,2020", SMALL, "header"),
        ('"2021","2020"', SMALL, "header"),
        ("2000,2010,2020", FRACTIONS, "header"),
        ("2019,2020,kind", "1.5,2.5,a\n2.5,1,b\n", "header"),
        (",2019,2020", "0,1.5,2.5\n1,2.5,1\n", "header"),
        ("2019,2020", LARGE, "doubt"),
        ("2019", "1.5\n2\n", "doubt"),
        ("450,550", SMALL, "doubt"),
        ("400.5,401.25,402", FRACTIONS, "doubt"),
        ("10,20,30", FRACTIONS, "doubt"),
        ("1,2,3", FRACTIONS, "doubt"),
        ("2019,2020", "2015,2018\n1999,2004\n", "row"),
        ("2019,1950", LARGE, "row"),
        ("2019", "1800\n2500\n", "row"),
        ("1,2", SMALL, "row"),
        ("0,1", LARGE, "doubt"),
        ("0,1,2", "4,4,5\n1,7,2\n3,3,8\n", "doubt"),
        ("0,1,2,0", "4,4,5,0\n1,7,2,1\n", "doubt"),
        ("0,1,2", "4,4,0\n1,7,1\n3,3,0\n2,9,1\n", "header"),
        ("0,1", "0,no\n1,no\n3,yes\n4,yes\n", "header"),
        ("0,1,kind", "4,4,a\n1,7,b\n3,3,a\n2,9,b\n", "header"),
        (",0,1", "0,4,4\n1,1,7\n", "header"),
        ("0,1,a", "4,4,a\n1,7,b\n", "row"),
        ("0,1,0", "4,4,0\n1,7,1\n", "row"),
        ("100,100", SMALL, "row"),
        ("90.5,-70.25", SMALL, "row"),
        ("1,2,3", "4,5,6\n7,8,9\n10,11,12\n", "row"),
        ("3,1,2", FRACTIONS, "row"),
    ],
)
def test_a_first_line_of_numbers(path, first, body, reading):
    path.write_text(f"{first}\n{body}")
    if reading == "doubt":
        with pytest.raises(InputError, match=r"Line 1 may be a header or a row.*--no-header"):
            read(path, labelled=False)
    else:
        assert len(read(path, labelled=False).X) == body.count("\n") + (reading == "row")


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "linnerud"])
def test_any_row_of_real_data_may_come_first(path, name):
    rows = bundled_set(name, scaled=False)
    for start in range(0, min(len(rows), 150), 3):
        np.savetxt(path, np.roll(rows, -start, axis=0)[:8], "%g", ",")
        assert len(read(path, labelled=False).X) == 8


def test_options_settle_doubts(path):
    assert_clean(read(path, "400,410,420,kind\n" + BODY, layout={"header": True}))
    assert_clean(read(path, HEADER + "m,kg,years,name\n" + BODY, layout={"skip": 1}))
    assert_clean(read(path, BODY.replace(",", ":"), layout={"delimiter": ":"}))
    japanese = BODY.replace("café", "お茶").replace("tea", "紅茶").encode("shift_jis")
    assert read(path, japanese, layout={"encoding": "shift_jis"}).labels.positive == ["紅茶"]
    with pytest.raises(InputError, match="not in the --encoding utf-8"):
        read(path, japanese, layout={"encoding": "utf-8"})
    for name in ("mac-roman", "iso8859-1", "cp850", "utf-16", "utf-16-be", "utf-8-sig"):
        dataset = read(path, BODY.encode(name), layout={"encoding": name})
        assert dataset.labels.negative == ["café"]
    assert read(path, "1.234;a\n2.500;b\n", decimal=",").X.tolist() == [[1234], [2500]]
    assert read(path, "1,234;a\n2,500;b\n").X.tolist() == [[1.234], [2.5]]
    assert read(path, "x\n1,5\n2\n", False, {"delimiter": ";"}).X.tolist() == [[1.5], [2]]
    assert len(read(path, "0,1,2,3\n4,4,5,0\n", layout={"header": False}).X) == 2


def test_columns_by_name_in_any_case_or_by_position(path):
    path.write_text("id,Kind,x,ok,w,note\nA,a,1,True,2,\nB,b,2,False,0,odd\nC,c,3,True,1,\n")
    dataset = read(path, label="kind ", positive=["A", "c"], ignore=["0,-1"], weights="4")
    assert dataset.X.tolist() == [[1, 1], [2, 0], [3, 1]]
    assert (dataset.labels.signs.tolist(), dataset.weights.tolist()) == ([1, -1, 1], [2, 0, 1])
    for roles, message in [
        ({"label": "colour"}, "names are 'id', 'Kind'"),
        ({"label": "6"}, "from 0 to 5"),
        ({"label": "x", "weights": "2"}, "different columns"),
        ({"label": "1", "ignore": ["0,5"], "positive": ["d"]}, "'a', 'b', 'c'"),
    ]:
        with pytest.raises(InputError, match=message):
            read(path, **roles)
    with pytest.raises(InputError, match="several columns"):
        read(path, "x,x,y\n1,2,0\n3,4,1\n", ignore=["x"])
    with pytest.raises(InputError, match="measurements, not classes"):
        read(path, "5,7.4\n6,5\n7,8.1\n", positive=["5"])
    with pytest.raises(InputError, match="only in letter case"):
        read(path, "1,a\n2,A\n3,b\n4,c\n", positive=["a"])


def test_without_labels_only_a_column_of_words_or_one_so_named_is_left_out(path):
    assert read(path, "Class,x\n1,5\n2,6\n3,7\n", labelled=False).X.tolist() == [[5], [6], [7]]
    dataset = read(path, BODY, labelled=False)
    assert dataset.columns.label == 3 and dataset.X.shape == (4, 3)
    dataset = read(path, "5,0\n6,1\n7,1\n", labelled=False)
    assert dataset.X.shape == (3, 2) and "--label 1" in dataset.table.notes[0]
    assert read(path, "x\n1\n2.5\n", labelled=False).X.tolist() == [[1], [2.5]]
    with pytest.raises(InputError, match="line 3, row 2, column 1"):
        read(path, "5,0.5\n6,1\n7,oops\n", labelled=False)
    for content in ("1,5%\n2,7%\n", "1,5 kg\n2,7 kg\n", "1,2024-01-01\n2,2024-01-02\n"):
        with pytest.raises(InputError, match="line 1, row 0, column 1"):
            read(path, content, labelled=False)


def test_long_files_are_checked_to_the_end(path):
    assert_array_equal(read(path, HEADER + BODY * 8000).X, np.tile(X, (8000, 1)))
    with pytest.raises(InputError, match="line 32002, row 32000, column 'mass' is empty"):
        read(path, HEADER + BODY * 8000 + "1,,3,tea\n")


CSR = scipy.sparse.csr_array(X)
WRITERS = {
    "Parquet": lambda file: FRAME.astype({"kind": "category", "age": "Int64"}).to_parquet(file),
    "npy": lambda file: np.save(file, np.column_stack([X, SIGNS])),
    "records": lambda file: np.save(file, np.rec.fromarrays([*X.T, SIGNS])),
    "npz": lambda file: np.savez(file, X=X, y=SIGNS, X_test=X[:2], id=np.arange(4)),
    "unnamed npz": lambda file: np.savez_compressed(file, X, FRAME["kind"].to_numpy(str)),
    "SciPy": lambda file: scipy.sparse.save_npz(file, scipy.sparse.coo_array(np.c_[X, SIGNS])),
    "CSR parts": lambda file: np.savez(
        file, data=CSR.data, indices=CSR.indices, indptr=CSR.indptr, shape=X.shape, y=SIGNS
    ),
    "LIBSVM from 0": lambda file: dump_svmlight_file(X, SIGNS, file, comment="made here"),
    "LIBSVM from 1": lambda file: dump_svmlight_file(X, SIGNS, file, zero_based=False),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_other_formats(path, kind):
    with path.open("wb") as file:
        WRITERS[kind](file)
    assert_clean(read(path))


def test_faults_in_binary_files_are_named(path):
    FRAME.assign(mass=[1, 2, None, 4]).to_parquet(path)
    with pytest.raises(InputError, match="row 2, column 'mass'"):
        read(path)
    with path.open("wb") as file:
        np.save(file, FRAME.to_numpy())
    with pytest.raises(InputError, match="more than plain arrays"):
        read(path)
    with path.open("wb") as file:
        np.savez(file, X=X, y=SIGNS[:3])
    with pytest.raises(InputError, match="X has 4 rows"):
        read(path)
    with zipfile.ZipFile(path, "w") as workbook:
        workbook.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(InputError, match="as CSV"):
        read(path)


@pytest.mark.parametrize(
    ("name", "positive", "shape", "positives", "same_as"),
    [
        ("heart_scale", [], (270, 13), 120, "heart_scale"),
        ("svmguide1", [], (3089, 4), 2000, "svmguide1"),
        ("sonar.csv", ["M"], (208, 60), 111, "sonar"),
        ("winequality-red.csv", ["5"], (1599, 11), 681, None),
        ("german.data-numeric.txt", [], (1000, 24), 300, None),
        ("australian.dat", [], (690, 18), 307, None),
    ],
)
def test_public_files_as_they_are(name, positive, shape, positives, same_as):
    rows, labels, _ = public_set(same_as or "sonar")
    dataset = read(Path(os.environ["QPFORMS_DATA"], "files", name), positive=positive)
    assert (dataset.X.shape, (dataset.labels.signs > 0).sum()) == (shape, positives)
    if same_as:
        assert_array_equal(dense(dataset.X), rows)
        assert_array_equal(dataset.labels.signs, labels)

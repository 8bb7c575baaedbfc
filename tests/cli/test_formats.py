"""ARFF, LIBSVM, R's tables, NumPy's arrays and Parquet folders, compressed or not."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reading import read
from running import open_shell
from sklearn.datasets import dump_svmlight_file

from qpforms import InputError
from qpforms.cli.files import packing
from qpforms.numerics.arrays import dense

shell = pytest.fixture(open_shell)

CASES = Path(__file__).parent / "cases"
CASE_OPTIONS = {
    "quoted.arff": "--positive 'got better'",
    "precomputed.libsvm": "--kernel precomputed",
    "words_and_gaps.csv": "--one-hot --drop-incomplete",
}
DOSES = np.array([[0.0], [1], [3], [4]])
SIGNS = np.array([-1, -1, 1, 1])
FRAME = pandas.DataFrame({"dose": DOSES[:, 0], "outcome": ["no", "no", "yes", "yes"]})


def zipped(content, names=("folder/table", "__MACOSX/folder/._table")):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content)
    return file.getvalue()


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


PACKERS = {"gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress, "zip": zipped}


def assert_doses(dataset):
    assert_array_equal(dense(dataset.X), DOSES)
    assert_array_equal(dataset.labels.signs, SIGNS)


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_each_case_gives_its_stated_answer(shell, name):
    shell.write("data", (CASES / name).read_bytes())
    found = shell.json(f"solve soft_margin data --C 10 {CASE_OPTIONS.get(name, '')}")
    assert_allclose(found["objective"], 0.5)
    if name == "precomputed.libsvm":
        assert_allclose(found["b"], -3)
    else:
        assert_allclose([found["b"], found["w"][0]], [-2, 1])
        assert_allclose(found["w"][1:], 0, atol=1e-9)


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize(
    "content",
    [
        FRAME.to_csv(index=False).encode("utf-16"),
        FRAME.to_parquet(),
        (CASES / "commented.arff").read_bytes(),
        b"-1\n-1 1:1\n1 1:3\n1 1:4\n",
        saved(np.save, np.c_[DOSES, SIGNS]),
        saved(np.savez, X=DOSES, y=SIGNS),
    ],
    ids=["CSV", "Parquet", "ARFF", "LIBSVM", "npy", "npz"],
)
def test_any_format_may_be_compressed(tmp_path, content, packer):
    dataset = read(tmp_path / "data", PACKERS[packer](content))
    assert_doses(dataset)
    assert dataset.table.format.endswith(packer)


@pytest.mark.parametrize("packer", PACKERS)
def test_a_cut_or_swollen_archive_is_refused(tmp_path, monkeypatch, packer):
    packed = PACKERS[packer](b"0,0\n" * 2**20)
    with pytest.raises(InputError, match="damaged or cut short"):
        read(tmp_path / "data", packed[:-20])
    monkeypatch.setattr(packing, "ALWAYS_UNPACKED", 2**20)
    with pytest.raises(InputError, match="too large"):
        read(tmp_path / "data", packed)


def test_archives_that_are_not_one_table_are_named(tmp_path):
    path = tmp_path / "data"
    with pytest.raises(InputError, match=r"holds 'a\.csv', 'b\.csv'"):
        read(path, zipped(b"1,2", ["a.csv", "b.csv"]))
    with tarfile.open(path, "w:gz") as archive:
        archive.add(CASES / "titled.csv", "titled.csv")
    with pytest.raises(InputError, match="tar archive"):
        read(path)


ARFF = "@relation r\n@attribute dose numeric\n@attribute outcome {no, yes}\n@data\n"


@pytest.mark.parametrize(
    "content",
    [
        ARFF.upper().replace(" ", "\t") + "0,NO\n1,no\n3,YES\n4,YES\n",
        ARFF + "0 no\n1\t'no'\n\n% a remark, with a quote's half\n3 yes % it's so\n4 yes\n",
        ARFF + "0,\"no\"\n1,no,\n,\n'3',yes%'\n4 , yes\n",
        ARFF + "{}\n{0 1} % sparse\n3,yes\n{ 1 'yes', 0 4 }\n",
        ARFF.replace("no, yes", "yes,no") + "{1 no}\n{0 1,1 no}\n{0 3}\n{0 4}\n",
        ARFF.replace("no, yes", "1, 0") + "{1 0}\n{0 1,1 0}\n{0 3}\n{0 4}\n",
        ARFF.replace("{no, yes}", "string") + "{1 a}\n{0 1,1 a}\n{0 3,1 b}\n{0 4,1 b}\n",
        ARFF.replace(" {no, yes}", r"{'5%','it\'s 9%'} % two")
        + "0,'5%'\n1,'5%'\n3,'it\\'s 9%'\n4,\"it's 9%\"\n",
        ARFF.replace("yes", "o'k") + "0,no\n1,no\n3,o'k % isn't\n4,o'k\n",
        "@relation r\n@attribute Class{0,1}\n@attribute x real[0,4]\n@attribute y integer [1, 9]\n"
        "@input X\n@output class\n@data\n0,0,7\n0.0,1,<null>\n1,3,1\n1,4,2\n",
    ],
)
def test_arff_as_it_is_written(tmp_path, content):
    assert_doses(read(tmp_path / "data", content))


@pytest.mark.parametrize(
    "rows",
    [
        "1,1,true,a\n10,0,false,b\n2,0,true,a\n",
        "{1 1}\n{0 10,2 false,3 b}\n{0 2}\n",
    ],
    ids=["dense", "sparse"],
)
def test_a_nominal_attribute_is_no_quantity(tmp_path, rows):
    kinds = {"ward": "{1,2,10,11}", "smoker": "{0,1}", "insured": "{true,false}", "y": "{a,b}"}
    header = "".join(f"@attribute {name} {kind}\n" for name, kind in kinds.items())
    dataset = read(tmp_path / "data", f"@relation r\n{header}@data\n{rows}")
    assert dataset.names == ["ward=1", "ward=2", "ward=10", "smoker", "insured"]
    assert dense(dataset.X).tolist() == [[1, 0, 0, 1, 1], [0, 0, 1, 0, 0], [0, 1, 0, 0, 1]]
    assert dataset.table.is_sparse == rows.startswith("{")


@pytest.mark.parametrize(
    "rows", ["0,no,{2}\n1,no\n3,yes {.5}\n4,yes\n", "{}, {2}\n{0 1}\n{0 3,1 yes},{.5}\n4,yes\n"]
)
def test_arff_rows_may_have_weights(tmp_path, rows):
    dataset = read(tmp_path / "data", ARFF + rows)
    assert_doses(dataset)
    assert dataset.weights.tolist() == [2, 1, 0.5, 1]


@pytest.mark.parametrize("rows", ["ann,0,no\nbo,3,yes\n", "{0 ann}\n{0 bo,1 3,2 yes}\n"])
def test_a_string_attribute_is_a_column_of_words(tmp_path, rows):
    content = ARFF.replace("@attribute", "@attribute who string\n@attribute", 1) + rows
    with pytest.raises(InputError, match="'who' is 'ann': that column holds words"):
        read(tmp_path / "data", content)
    assert read(tmp_path / "data", one_hot=True).names == ["who=ann", "who=bo", "dose"]


@pytest.mark.parametrize("gap", ["?,no", "2,?", "{0 ?}", "{1 ?}"])
def test_arff_gaps(tmp_path, gap):
    content = f"{ARFF}0,no\n1,no\n{gap}\n3,yes\n4,yes\n"
    with pytest.raises(InputError, match=r"(?s)line 7, row 2.*--drop-incomplete"):
        read(tmp_path / "data", content)
    assert_doses(read(tmp_path / "data", drop_incomplete=True))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF, "no rows"),
        (ARFF + "0,no\n1,maybe\n", "line 6.*allows only 'no', 'yes'"),
        (ARFF + "0,no\n1,'yes\n", "Line 6 has an open quote"),
        (ARFF + "0,no,7\n", "Line 5 has 3 cell"),
        (ARFF + "{0 1, 2 yes}\n", "Line 5 is no sparse row"),
        (ARFF + "{0 1, 0 2}\n", "Line 5 is no sparse row"),
        (ARFF + "{0 1, 1 yes\n", "Line 5 is no sparse row"),
        (ARFF + "{0 one}\n", "Line 5 has 'one' for 'dose'"),
        (ARFF.replace("numeric", "relational"), "the type 'relational'"),
        (ARFF.replace("@data", "0,no"), "Line 4 is no @attribute"),
        (ARFF.replace("@data", "@inputs age\n@data") + "0,no\n", "@inputs 'age' is not a column"),
        (ARFF.replace("@data", "@outputs dose, outcome\n@data") + "0,no\n", "Choose the labels"),
    ],
)
def test_faults_in_arff_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "data", content)


@pytest.mark.parametrize("title", ["Exported 12:30", "2024 12:30", "Ratio 1:2 3:4", "At: 9:15:02"])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("separator", ",;\t")
def test_a_title_with_a_colon_is_no_libsvm_row(tmp_path, title, header, separator):
    rows = FRAME.to_csv(index=False, header=header, sep=separator)
    assert_doses(read(tmp_path / "data", f"{title}\n{rows}"))


def test_a_precomputed_kernel_goes_by_its_serial_numbers(shell):
    lines = (CASES / "precomputed.libsvm").read_text().splitlines()
    shell.write("shuffled", "\n".join(lines[k] for k in (2, 0, 1)))
    shell.write("new", "1 0:? 1:6 2:12 3:24 4:30\n-1 0:? 1:1 2:2 3:4 4:5\n")
    found = shell.json("solve soft_margin shuffled --C 10 --kernel precomputed --predict new")
    assert_allclose([found["b"], *found["prediction"]["scores"]], [-3, 3, -2])

    shell.write("whole", "\n".join(lines))
    assert "--kernel precomputed" in shell.refusal("solve soft_margin whole")
    dump_svmlight_file((DOSES + 1) @ (DOSES + 1).T, SIGNS, "square")  # from 0, with no serials
    assert_allclose(shell.json("solve soft_margin square --C 10 --kernel precomputed")["b"], -3)


@pytest.mark.parametrize("separator", " \t,;")
@pytest.mark.parametrize("title", ["", "A trial of four doses\n"])
@pytest.mark.parametrize(
    ("quote", "names"), [('"', "abcd"), ('"', "1234"), ('"', "7294"), ("", "abcd"), ("", "1234")]
)
def test_rs_write_table(tmp_path, separator, title, quote, names):
    rows = [[f"{quote}{word}{quote}" for word in ("dose", "outcome")]]
    for name, (dose, outcome) in zip(names, FRAME.to_numpy(), strict=True):
        rows.append([f"{quote}{name}{quote}", f"{dose:g}", f"{quote}{outcome}{quote}"])
    dataset = read(tmp_path / "data", title + "\n".join(map(separator.join, rows)))
    assert_doses(dataset)
    assert (dataset.names, dataset.columns.id) == (["dose"], 0)


def test_rs_row_names_without_a_header(tmp_path):
    assert_doses(read(tmp_path / "data", '"1" 0 "a"\n"2" 1 "a"\n"3" 3 "b"\n"4" 4 "b"\n'))
    assert read(tmp_path / "data", '"1","7","a"\n"2","5","b"\n').X.tolist() == [[1, 7], [2, 5]]


def test_a_short_header_above_measurements_is_not_taken_for_rs(tmp_path):
    with pytest.raises(InputError, match="Line 1 has 2 cell"):
        read(tmp_path / "data", "dose,age\n1,30,no\n3,41,no\n4,35,yes\n")


def test_a_short_row_is_not_taken_for_rs_header(tmp_path):
    with pytest.raises(InputError, match="Line 3 has 2 cell"):
        read(tmp_path / "data", '"id","x","y"\n"a",0,"no"\n"b","no"\n"c",3,"yes"\n"d",4,"yes"\n')


@pytest.mark.parametrize("kind", [">i2", ">i8", ">f4", ">f8", ">U2", "S2"])
def test_big_endian_arrays(tmp_path, kind):
    y = SIGNS.astype(kind)
    rows = DOSES.astype(">f8")
    records = np.rec.fromarrays([rows[:, 0], y])
    for content in (saved(np.savez, X=rows, y=y), saved(np.save, records)):
        dataset = read(tmp_path / "data", content)
        assert_doses(dataset)
        assert dataset.labels.values.tolist() == [-1, -1, 1, 1]


def test_a_folder_of_parquet_files_keeps_their_order(tmp_path):
    for number, row in zip((1, 2, 10, 11), range(4), strict=True):
        part = FRAME.iloc[[row]].astype({"dose": float if row else int})
        part.to_parquet(tmp_path / f"part.{number}.parquet", index=False)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part.1.parquet.crc").write_text("crc")
    assert_doses(read(tmp_path))

    FRAME.assign(age=5).to_parquet(tmp_path / "part.12.parquet")
    with pytest.raises(InputError, match="differ in the columns 'age'"):
        read(tmp_path)
    (tmp_path / "notes.txt").write_text("text")
    with pytest.raises(InputError, match=r"has 'notes\.txt'"):
        read(tmp_path)


def test_a_partitioned_folder_is_read_and_never_written_to(shell):
    FRAME.to_parquet("parts", partition_cols=["outcome"])
    assert_doses(read(Path("parts")))
    assert "inside the input" in shell.refusal("solve soft_margin parts --table parts/rows.csv")

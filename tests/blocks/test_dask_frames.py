"""Rows of a Dask dataframe stay with their labels, weights, column names and index."""

from itertools import count

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import qpforms as qp
from qpforms.data import sources
from qpforms.estimators import OneClassSVM, SoftMarginSVM

N = 600
AB = ["a", "b"]
ADVICE = r"frame = frame\.persist\(\)"


def make_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(N, 2)), columns=AB)
    return table.assign(
        label=table.a + table.b + rng.normal(0, 0.3, N) > 0,
        s=rng.uniform(0.5, 2, N),
        id=rng.permutation(N),
        day=rng.integers(0, 30, N),
    )


TABLE = make_table()


def merged(frame, **options):
    return frame[[*AB, "id"]].merge(frame[["id", "label", "s"]], on="id", **options)


SHUFFLES = {
    "merge": merged,
    "sort_values": lambda frame: frame.sort_values("day"),
    "set_index": lambda frame: frame.set_index("day"),
    "shuffle": lambda frame: frame.shuffle("day"),
    "shuffle in stages": lambda frame: frame.shuffle("day", max_branch=2, ignore_index=True),
    "groupby": lambda frame: frame.groupby("id").max(split_out=3),
    "broadcast": lambda frame: merged(frame, broadcast=True),
    "merge and repartition": lambda frame: merged(frame).repartition(npartitions=2),
    "merge and filter": lambda frame: merged(frame).query("id >= 0"),
}
# Ways to take X and y from a frame that run its steps once for each.
APART = {
    "X persisted": lambda X, y: (X.persist(), y),
    "y persisted": lambda X, y: (X, y.persist()),
    "each persisted": lambda X, y: (X.persist(), y.persist()),
    "y computed": lambda X, y: (X, y.compute()),
    "X persisted, y computed": lambda X, y: (X.persist(), y.compute()),
    "X persisted, y in NumPy": lambda X, y: (X.persist(), y.compute().to_numpy()),
    "arrays": lambda X, y: (X.values, y.values),
    "X an array": lambda X, y: (X.to_dask_array(lengths=True), y),
    "arrays persisted": lambda X, y: dask.persist(X.values, y.values),
    "arrays of persisted": lambda X, y: (X.persist().values, y.persist().values),
}


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture
def frame():
    return dd.from_pandas(TABLE, npartitions=3)


@pytest.fixture
def files(tmp_path):
    """A frame whose index starts again from 0 in each file."""
    dd.from_pandas(TABLE, npartitions=3).to_csv(tmp_path / "*.csv", index=False)
    return dd.read_csv(tmp_path / "*.csv")


def assert_right(X, y, weights=None):
    expected = SoftMarginSVM().fit(TABLE[AB], TABLE.label, None if weights is None else TABLE.s)
    assert SoftMarginSVM().fit(X, y, weights).coef_ == pytest.approx(expected.coef_, rel=1e-8)


@pytest.mark.parametrize("scheduler", ["sync", "threads"])
@pytest.mark.parametrize("step", SHUFFLES)
def test_rows_keep_their_labels_and_weights(frame, step, scheduler):
    with dask.config.set(scheduler=scheduler):
        frame = SHUFFLES[step](frame)
        assert_right(frame[AB], frame.label, frame.s)


@pytest.mark.parametrize("way", APART)
@pytest.mark.parametrize("step", ["merge", "sort_values", "set_index", "merge and repartition"])
def test_what_was_shuffled_apart_is_refused(frame, step, way):
    frame = SHUFFLES[step](frame)
    X, y = APART[way](frame[AB], frame.label)
    with pytest.raises(qp.InputError, match=ADVICE):
        SoftMarginSVM().fit(X, y)


@pytest.mark.parametrize("step", SHUFFLES)
def test_weights_that_were_shuffled_apart_are_refused(frame, step):
    frame = SHUFFLES[step](frame)
    with pytest.raises(qp.InputError, match="X and sample_weight"):
        SoftMarginSVM().fit(frame[AB], frame.label, frame.s.persist())


@pytest.mark.parametrize("fix", ["persist", "parquet"])
def test_the_advice_works(frame, fix, tmp_path):
    frame = merged(frame)
    if fix == "persist":
        frame = frame.persist()
    else:
        frame.to_parquet(tmp_path)
        frame = dd.read_parquet(tmp_path)
    assert_right(frame[AB], frame.label, frame.s)
    assert_right(frame[AB].values, frame.label.values)
    model = SoftMarginSVM().fit(frame[AB], frame.label)
    rows = frame.compute()
    np.testing.assert_array_equal(model.predict(frame[AB]), model.predict(rows[AB]))


@pytest.mark.parametrize("way", APART)
def test_files_may_be_taken_apart(files, way):
    assert_right(*APART[way](files[AB], files.label))


def test_parquet_files_that_dask_joins(frame, tmp_path):
    """The fewer columns are read, the more files Dask puts in a partition."""
    frame.to_parquet(tmp_path / "bare", write_index=False)
    bare = dd.read_parquet(tmp_path / "bare")
    assert_right(bare[AB], bare.label, TABLE.s)
    assert_right(bare.persist()[AB], TABLE.label.to_numpy())

    frame.to_parquet(tmp_path / "indexed")
    indexed = dd.read_parquet(tmp_path / "indexed", calculate_divisions=True)
    table = SoftMarginSVM().fit(indexed[AB], indexed.label).solution_.to_frame()
    assert indexed[AB].join(table).compute().label.equals(TABLE.label)


def test_frames_without_a_shuffle(frame, files):
    assert_right(files[AB], TABLE.label, TABLE.s.to_numpy())
    assert_right(files[AB].repartition(npartitions=2).persist(), files.label)
    assert_right((frame[AB] * 1).persist(), TABLE.label.to_numpy())
    assert_right(frame[AB], frame.label.repartition(npartitions=5))
    looked_up = frame[[*AB, "id"]].merge(TABLE[["id", "label"]], on="id")
    assert_right(looked_up[AB], TABLE.label.to_numpy())


@pytest.mark.parametrize("wrap", [lambda y: y, lambda y: dd.from_pandas(y, 4, sort=False)])
def test_indexes_must_agree(wrap):
    table = TABLE.sample(frac=1, random_state=0)
    X = dd.from_pandas(table[AB], npartitions=3)  # which sorts the rows
    with pytest.raises(qp.InputError, match=r"different indexes.*y\.values"):
        SoftMarginSVM().fit(X, wrap(table.label))
    assert_right(X, wrap(TABLE.label.set_axis(table.index)).values)


def test_arrays_of_results_need_a_fixed_order(frame):
    frame = frame.shuffle("day")
    model = SoftMarginSVM().fit(frame[AB], frame.label)
    for lazy in (model.predict(frame[AB]), model.support_, model.solution_.alpha):
        with pytest.raises(qp.InputError, match=ADVICE):
            lazy.compute()


def test_a_memmap_refuses_labels_that_are_yet_to_be_shuffled(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "LARGE_BYTES", 0)
    np.save(tmp_path / "X.npy", TABLE[AB])
    with pytest.raises(qp.InputError, match="y comes from a Dask merge"):
        SoftMarginSVM().fit(np.load(tmp_path / "X.npy", mmap_mode="r"), merged(frame).label)


@pytest.mark.parametrize(
    ("changing", "name"), [("X", "X"), ("y", "y"), ("text", "y"), ("s", "The weights")]
)
def test_two_rows_that_swap_between_passes_are_noticed(changing, name):
    arrays = {"X": TABLE[AB].to_numpy(), "y": np.arange(N) % 2, "s": TABLE.s.to_numpy()}
    arrays["text"] = np.array(["no", "yes"], dtype=object)[arrays["y"]]
    passes = count()

    def swap_after_the_first_pass(block):
        return block[[0, 2, 1, *range(3, N)]] if next(passes) else block

    lazy = da.from_array(arrays[changing], chunks=-1)
    arrays[changing] = lazy.map_blocks(swap_after_the_first_pass, meta=lazy._meta)
    y = arrays["text" if changing == "text" else "y"]
    with pytest.raises(qp.InputError, match=f"^{name} changed between passes"):
        SoftMarginSVM().fit(da.asarray(arrays["X"]), y, arrays["s"])


def test_columns_are_read_by_name():
    halves = TABLE[AB][:300], TABLE[["b", "a"]][300:]
    X = dd.from_map(halves.__getitem__, [0, 1], meta=halves[0][:0], enforce_metadata=False)
    assert_right(X, TABLE.label)
    model = SoftMarginSVM().fit(TABLE[AB], TABLE.a > 0)
    np.testing.assert_array_equal(model.predict(X), model.predict(TABLE[AB]))

    halves = halves[0], TABLE[["a", "s"]][300:]
    X = dd.from_map(halves.__getitem__, [0, 1], meta=halves[0][:0], enforce_metadata=False)
    with pytest.raises(qp.InputError, match=r"starts at row 300 has \['a', 's'\]"):
        model.predict(X).compute()


@pytest.mark.parametrize("storage", ["frame", "array", "memmap"])
def test_integers_that_would_be_rounded_are_refused(storage, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "LARGE_BYTES", 0)

    def stored(times):
        if storage == "frame":
            return dd.from_pandas(pd.DataFrame({"f": 0.5, "t": times}), npartitions=2)
        rows = np.column_stack([np.ones(4, dtype=np.int64), times])
        if storage == "array":
            return da.from_array(rows, chunks=2)
        np.save(tmp_path / f"{times[1]}.npy", rows)
        return np.load(tmp_path / f"{times[1]}.npy", mmap_mode="r")

    X = stored(2**60 + np.arange(4))
    for call in (lambda: SoftMarginSVM().fit(X, [0, 0, 1, 1]), lambda: qp.check_separable(X)):
        with pytest.raises(qp.InputError, match=r"Column ('t'|1) of X.*common offset"):
            call()
    exact = stored(2**54 + 2**20 * np.arange(4))
    assert SoftMarginSVM().fit(exact, [0, 0, 1, 1]).coef_[0, 1] == pytest.approx(2**-19)


class DataArray:
    """Like xarray's, it has a Dask graph only if its data has one."""

    def __init__(self, data):
        self._data = data
        self.shape = data.shape
        self.ndim = data.ndim

    @property
    def data(self):
        return self._data

    def __dask_graph__(self):
        return self._data.dask if isinstance(self._data, da.Array) else None

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self._data, dtype)


def test_xarray():
    X = TABLE[AB].to_numpy()
    lazy = DataArray(da.from_array(X))
    assert_right(DataArray(X), TABLE.label)
    with pytest.raises(qp.InputError, match=r"Pass X\.data"):
        SoftMarginSVM().fit(lazy, TABLE.label)
    assert_right(lazy.data, DataArray(TABLE.label.to_numpy()))


def test_messages_name_rows_by_the_index():
    table = TABLE.set_axis(np.arange(N) * 10)
    table.loc[4560, "b"] = np.nan
    with pytest.raises(qp.InputError, match="NaN at row 4560, column 'b'"):
        SoftMarginSVM().fit(dd.from_pandas(table[AB], npartitions=3), table.label)


@pytest.mark.parametrize("step", [lambda f: f, lambda f: f[f.index > "r3"], SHUFFLES["shuffle"]])
def test_the_table_joins_to_the_callers_frame(step):
    table = TABLE.assign(label=np.where(TABLE.label, "yes", "no"))
    table = table.set_axis(pd.Index([f"r{k:03}" for k in TABLE.id], name="key"))
    frame = step(dd.from_pandas(table, npartitions=3))
    lazy = SoftMarginSVM().fit(frame[AB], frame.label).solution_.to_frame()
    found = frame[AB].join(lazy).compute().sort_index()
    rows = frame.compute().sort_index()
    expected = rows[AB].join(SoftMarginSVM().fit(rows[AB], rows.label).solution_.to_frame())
    assert list(lazy.columns) == ["label", "prediction", "score", "xi", "alpha", "beta", "case"]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-8)
    pd.testing.assert_series_equal(lazy.dtypes, lazy.compute().dtypes)


def test_a_paired_table_says_which_row_it_mirrors():
    X = (TABLE[AB] + 3).set_axis(np.arange(N) * 10)
    lazy = dd.from_pandas(X, npartitions=3)
    found, expected = (qp.check_proposition_2(rows, 0.01).solutions for rows in (lazy, X))
    for own, wanted in zip(found, expected, strict=True):
        table, wanted = own.to_frame().compute(), wanted.to_frame()
        assert list(table) == list(wanted)
        unique = ["label", "prediction", "score", "mirrors"]
        pd.testing.assert_frame_equal(table.filter(unique), wanted.filter(unique), atol=1e-8)
    assert found[0].to_frame().mirrors.compute().tolist() == [pd.NA] * N + X.index.tolist()


def test_a_table_without_a_classifier_has_no_predictions():
    X = dd.from_pandas(TABLE[AB] - TABLE[AB].mean(), npartitions=3)
    solution = qp.check_proposition_1(X, 0.5).solutions[0]
    assert solution.degenerate
    assert list(solution.to_frame().compute()) == ["score", "xi", "alpha", "beta", "case"]


def test_one_class_after_a_merge(frame):
    found = OneClassSVM(kernel="linear").fit(merged(frame)[AB] + 3)
    assert found.coef_ == pytest.approx(OneClassSVM(kernel="linear").fit(TABLE[AB] + 3).coef_)


def test_a_merge_on_a_cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # The scheduler serves HTTP even with no dashboard; let that take a free port.
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, scheduler_kwargs=quiet, **options) as cluster, Client(cluster):
        frame = merged(dd.from_pandas(TABLE, npartitions=3))
        assert_right(frame[AB], frame.label, frame.s)
        for way in ("X persisted", "each persisted", "arrays", "arrays persisted"):
            with pytest.raises(qp.InputError, match=ADVICE):
                SoftMarginSVM().fit(*APART[way](frame[AB], frame.label))
        frame = frame.persist()
        assert_right(frame[AB], frame.label, frame.s)

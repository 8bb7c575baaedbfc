"""A Parquet file, or a folder of them as Spark, Dask and pandas write it."""

import io
import re
from pathlib import Path
from typing import TYPE_CHECKING

from qpforms import extras
from qpforms.cli.files.table import Table, listed, series_cells
from qpforms.errors import InputError

if TYPE_CHECKING:
    import pandas

NO_NAME = (None, "__null_dask_index__")  # of an index


def read_file(file: io.BytesIO) -> Table:
    import pandas

    extras.require("pyarrow", "parquet")
    return _table("Parquet", pandas.read_parquet(file))


def read_folder(folder: Path) -> Table:
    parts = _parts(folder)
    arrow = extras.require("pyarrow", "parquet")
    datasets = extras.require("pyarrow.dataset", "parquet")
    options = {"format": "parquet", "partitioning": "hive", "partition_base_dir": str(folder)}
    found = datasets.dataset(parts, **options)
    # Arrow would go by the first part alone, and pass over any other columns in silence.
    schemas = [fragment.physical_schema for fragment in found.get_fragments()]
    for part, schema in zip(parts, schemas, strict=True):
        if odd := set(schema.names) ^ set(schemas[0].names):
            raise InputError(f"{parts[0]} and {part} differ in the columns {listed(sorted(odd))}.")
    common = arrow.unify_schemas([found.schema, *schemas], promote_options="permissive")
    frame = datasets.dataset(parts, schema=common, **options).to_table().to_pandas()
    return _table(f"Parquet, {len(parts):,} file(s)", frame)


def _parts(folder: Path) -> list[str]:
    """The files that hold rows, in the order in which they were written."""
    parts = []
    for path in folder.rglob("*"):
        # Writers keep their own records under such names as _SUCCESS and .part-0.crc.
        is_record = any(name[0] in "._" for name in path.relative_to(folder).parts)
        if is_record or path.is_dir():
            continue
        with path.open("rb") as file:
            if file.read(4) != b"PAR1":
                raise InputError(
                    f"A directory must hold Parquet files only, but this has {path.name!r}. "
                    "Name one file instead."
                )
        parts.append(str(path))
    if not parts:
        raise InputError("This directory holds no Parquet files.")
    return sorted(parts, key=_counting_order)


def _counting_order(name: str) -> list[str | int]:
    """A key that puts part.2 before part.10."""
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name)]


def _table(kind: str, frame: "pandas.DataFrame") -> Table:
    import pandas

    table = Table(kind, frame, list(map(str, frame.columns)))
    index = frame.index
    if index.name is not None or not isinstance(index, pandas.RangeIndex):
        name = "index" if index.name in NO_NAME else str(index.name)
        if table.matches(name):  # set_index(drop=False) keeps the column too
            name += " (index)"
        table.vectors[name] = series_cells(index.to_flat_index().to_series())
        table.row_names = name
    return table

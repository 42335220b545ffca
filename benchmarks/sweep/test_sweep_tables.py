"""Updating from each kind of table and file. Every method that takes data reads it this way."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet
import pytest
import test_counting as counting
from models import model
from shapes import each_side, each_size, quickly, rows_of, titled

import hdfast as hd

pytestmark = quickly
TABLE_SHAPES = pytest.mark.parametrize(
    "shape", ["binary", "100 states", "3 variables", "5,000 variables"]
)


@each_side
@pytest.mark.parametrize("form", counting.FORMS)
@each_size
@TABLE_SHAPES
def test_table(race, shape, size, form, ours):
    who, n = "hdfast" if ours else "reference", rows_of(shape, size) // 4 + 8
    counting.test_update_from(titled(race, form, shape, size), who, form, f"fresh {shape}", n)


def encoded(table, labels):
    return [
        np.asarray(pa.compute.index_in(table[v].cast(pa.string()), pa.array(states)))
        for v, states in labels.items()
    ]


@each_side
@pytest.mark.parametrize("form", ["CSV", "Parquet", "Dask"])
@each_size
@TABLE_SHAPES
def test_file_or_cluster(race, tmp_path, shape, size, form, ours):
    """Both sides use all cores."""
    m = model(f"fresh {shape}", rows_of(shape, size) // 4 + 8)
    prior, source = hd.DagDirichlet(m.parents, m.labels), tmp_path / f"rows.{form.lower()}"
    if form == "Dask":
        dask = pytest.importorskip("dask")
        source = pytest.importorskip("dask.dataframe").from_pandas(m.frame(), 4)

        def peer():
            count = dask.delayed(lambda part: m.count([part[v].array.codes for v in part]))
            parts = dask.compute(*map(count, source.to_delayed()))
            return [sum(tables) + 1 / tables[0].size for tables in zip(*parts, strict=True)]
    else:
        table = pa.table(m.frame())
        is_csv = form == "CSV"
        (pyarrow.csv.write_csv if is_csv else pyarrow.parquet.write_table)(table, source)
        read = pyarrow.csv.read_csv if is_csv else pyarrow.parquet.read_table

        def peer():
            return counting.reference_update(m, encoded(read(source), m.labels))

    run = partial(prior.update, source) if ours else peer
    titled(race, form, shape, size)(
        "", "hdfast" if ours else "pyarrow or Dask, and reference", run, counting.check_posterior(m)
    )

"""Compiled functions run on a cluster as they are."""

import numpy as np
import pytest

import arrkernel
from arrkernel.notebook.flags import Flags
from arrkernel.notebook.session import Session

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")


def test_map_blocks_on_a_cluster_of_processes():
    names = {"weights": np.array([1.0, 10.0, 100.0])}
    Session(names).run("def weigh (rows: [][]f64) = map (map2 (*) weights) rows", Flags("cpu"))
    flipped = arrkernel.compile("def flipped 't (rows: [][]t) = map reverse rows", "cpu").flipped
    rows = np.arange(3000.0).reshape(-1, 3)
    options = {"n_workers": 2, "threads_per_worker": 2, "dashboard_address": None}
    with distributed.Client(processes=True, **options):
        blocks = da.from_array(rows, chunks=(100, 3)).map_blocks(names["weigh"], dtype="f8")
        result = blocks.map_blocks(flipped).compute()
    np.testing.assert_array_equal(result, (rows * names["weights"])[:, ::-1])

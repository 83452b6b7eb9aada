"""SciPy's sparse matrices as the record of the library's `sparse.csr`, without importing SciPy."""

from __future__ import annotations

from typing import Any

import numpy as np


def is_sparse(value: object) -> bool:
    return hasattr(type(value), "tocsr")


def csr_fields(matrix: Any) -> dict[str, Any]:
    """Any other format is converted. The arrays of a CSR matrix are used as they are."""
    if matrix.ndim != 2 or matrix.shape[1] > np.iinfo(np.int32).max:
        raise ValueError(
            f"a sparse matrix must have two dimensions and under 2**31 columns, not {matrix.shape}"
        )
    matrix = matrix.tocsr()
    offsets = matrix.indptr.astype(np.int64, copy=False)
    return {
        "data": matrix.data[: offsets[-1]],
        "indices": matrix.indices[: offsets[-1]].astype(np.int32, copy=False),
        "starts": offsets[:-1],
        "ends": offsets[1:],
        "columns": np.empty(matrix.shape[1], []),
    }

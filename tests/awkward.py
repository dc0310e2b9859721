"""A table whose types do not survive a trip through Python's values."""

import numpy as np
import pyarrow as pa


def awkward_table():
    rows = range(100)
    sizes = pa.array([2, 0] * 50, pa.int8()), ["low", "unused", "high"]
    columns = {
        "text": pa.array([f"He won {n}." for n in rows], pa.dictionary(pa.int8(), pa.string())),
        "id": pa.array(rows),
        "size": pa.DictionaryArray.from_arrays(*sizes, ordered=True),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(400.0).reshape(-1, 2, 2)),
        "view": pa.array([f"a note of some length, {n}" for n in rows], pa.string_view()),
        "views": pa.array([[str(n)] for n in rows], pa.list_(pa.string_view())),
        "time": pa.array(rows, pa.timestamp("ns")),
    }
    return pa.table(columns, metadata={"note": "kept"})

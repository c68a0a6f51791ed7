"""Reading the container of format 1, in which each row held the raw bytes of one array."""

import ast
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np


def arrays_in(reader: Any) -> Iterator[tuple[str, np.ndarray]]:
    """Every named array of an open Arrow file. The first is the header's JSON."""
    for index in range(reader.num_record_batches):
        batch = reader.get_batch(index)
        batch.validate(full=True)
        described = (batch[column].to_pylist() for column in ("name", "dtype", "shape"))
        for name, dtype, shape, data in zip(*described, batch["data"]):
            yield name, np.frombuffer(data.as_buffer(), _dtype(dtype)).reshape(shape)


@functools.lru_cache
def _dtype(description: str) -> np.dtype:
    dtype: np.dtype = np.dtype(ast.literal_eval(description))
    return dtype

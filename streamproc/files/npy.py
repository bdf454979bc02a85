"""NumPy's .npy: a matrix with one point a row, a single column, or an array with named fields."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamproc.files.source import FileError, Source
from streamproc.files.table import CHUNK_CELLS, CellValues, Chunk, Table, numbered_names


class Npy(Table):
    def __init__(self, source: Source) -> None:
        self.progress = source.progress
        self.path = source.plain_path()
        array = self._map()
        fields = array.dtype.names
        if array.ndim not in ((1,) if fields else (1, 2)):
            raise FileError(f"the array has shape {array.shape}, and must have one point a row")
        self.rows = len(array)
        self.names = list(fields) if fields else numbered_names(array.shape[1] if array.ndim == 2 else 1)
        self.step = max(256, CHUNK_CELLS * 8 // max(array[:1].nbytes, 8))

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        for start in range(0, self.rows, self.step):
            self.progress(start / self.rows)
            # Mapped anew each time, so that pages already read do not pile up in memory.
            part = np.array(self._map()[start : start + self.step])
            if part.dtype.names:
                cells = [_cells(part[self.names[column]]) for column in columns]
            else:
                cells = [_cells(part.reshape(len(part), -1)[:, column]) for column in columns]
            yield Chunk(range(start + 1, start + len(part) + 1), cells, {})

    def _map(self) -> NDArray[Any]:
        try:
            array: NDArray[Any] = np.load(self.path, mmap_mode="r", allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise FileError(f"the array is damaged, or holds Python objects: {error}") from error
        return array


def _cells(column: NDArray[Any]) -> CellValues:
    if column.ndim == 1 and column.dtype.kind in "iuf":
        return column
    cells: list[Any] = (column.astype(str) if column.dtype.kind in "SM" else column).tolist()
    return cells

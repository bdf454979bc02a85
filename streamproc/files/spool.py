"""A file's rows once they have been read, kept on disk: to check them all before any is used, and to sort them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamproc.encoders.tables.cells import Cells, Words
from streamproc.engine.texts import Texts
from streamproc.files.source import OnProgress
from streamproc.kernels.arrays import Bools, Floats, Ints

_BATCH_ROWS = 10_000
_BATCH_NUMBERS = 500_000
_SAMPLE_ROWS = 200_000
_SAMPLE_NUMBERS = 2_000_000

_decode_raw = msgspec.json.Decoder(list[tuple[list[str] | None, Words | None]]).decode


class SpoolBatch(NamedTuple):
    ids: list[str]
    vectors: Floats  # NaN where a cell holds no number
    times: Floats  # seconds; NaN where there is none
    usable: Bools
    kept: list[str]  # a JSON object a row; empty without kept columns
    texts: Sequence[list[str]] = ()  # each row's text columns, if there are any
    words: Sequence[Words | None] = ()  # if a feature may hold text
    groups: Sequence[str] = ()  # if there are any

    @property
    def cells(self) -> Cells:
        return Cells(self.vectors, self.words or [None] * len(self.ids))

    @property
    def joined_texts(self) -> list[str]:
        return ["\n".join(filter(None, parts)) for parts in self.texts]

    def only_usable(self) -> "SpoolBatch":
        if (keep := self.usable).all():
            return self
        lists: list[Any] = [
            list(compress(each, keep.tolist())) for each in (self.ids, self.kept, self.texts, self.words, self.groups)
        ]
        return SpoolBatch(lists[0], self.vectors[keep], self.times[keep], keep[keep], *lists[1:])


class Spool:
    def __init__(self, folder: Path, dimensions: int) -> None:
        self.count = 0
        self.batch_rows = min(_BATCH_ROWS, _BATCH_NUMBERS // max(dimensions, 1))
        self.sample_rows = min(_SAMPLE_ROWS, _SAMPLE_NUMBERS // max(dimensions, 1))
        self._texts, self._records = folder / "texts", folder / "records"
        self._text_bytes, self._has_groups = 0, False
        span = ("i8", (2,))  # in the file of texts
        self._record = np.dtype(
            [
                ("id", span),
                ("group", span),
                ("kept", span),
                ("raw", span),
                ("vector", "f8", (dimensions,)),
                ("time", "f8"),
                ("usable", "?"),
            ]
        )

    def append(self, rows: SpoolBatch) -> None:
        records = np.zeros(len(rows.ids), self._record)
        records["vector"], records["time"], records["usable"] = rows.vectors, rows.times, rows.usable
        records["id"] = self._append_texts(rows.ids)
        if rows.groups:
            records["group"], self._has_groups = self._append_texts(rows.groups), True
        if rows.kept:
            records["kept"] = self._append_texts(rows.kept)
        if rows.texts or rows.words:
            raw = list(map(msgspec.json.encode, zip_longest(rows.texts, rows.words)))
            records["raw"] = self._append(Texts.from_bytes(raw))
        with self._records.open("ab") as file:
            file.write(records.tobytes())
        self.count += len(records)

    def batches(
        self,
        size: int | None = None,
        by_time: bool = False,
        progress: OnProgress = lambda share: None,
        bare: bool = False,
    ) -> Iterator[SpoolBatch]:
        """All rows, in file order, or by time with ties in file order. `bare` ones lack their texts and words."""
        size = min(size or self.batch_rows, self.batch_rows)
        order = self._order_by_time() if by_time and self.count else None
        for start in range(0, self.count, size):
            stop = min(start + size, self.count)
            yield self._take(np.arange(start, stop) if order is None else order[start:stop], bare)
            progress(stop / self.count)

    def sample(self, only_usable: bool) -> Floats:
        return self.sample_cells(only_usable).numbers

    def sample_cells(self, only_usable: bool) -> Cells:
        cells = [part.cells for part in self.sample_parts(only_usable)]
        return Cells(np.concatenate([each.numbers for each in cells]), [row for each in cells for row in each.words])

    def sample_parts(self, only_usable: bool) -> list[SpoolBatch]:
        """All rows of a small file, and the same random ones each time of a large one."""
        size = min(self.count, self.sample_rows)
        rows = np.sort(np.random.default_rng(0).choice(self.count, size, replace=False))
        parts = [self._take(part) for part in np.array_split(rows, min(size, 64))]
        return [part.only_usable() for part in parts] if only_usable else parts

    def latest(self, is_live: Callable[[list[str]], Bools], live: int) -> tuple[list[str], Floats]:
        """A sample of the `live` points, each where its last row put it."""
        last = {}
        for rows in self.batches(bare=True):
            ids, vectors, *_ = rows.only_usable()
            # Chosen by id, so that every row of a chosen point is seen.
            chosen = Texts.from_strings(ids).partitions(max(live, 1)) < self.sample_rows
            last.update({ids[row]: vectors[row].copy() for row in np.flatnonzero(chosen & is_live(ids)).tolist()})
        return list(last), np.array(list(last.values()))

    def _order_by_time(self) -> Ints:
        starts = range(0, self.count, self.batch_rows)
        times = [self._map()["time"][start : start + self.batch_rows].copy() for start in starts]
        return np.argsort(np.concatenate(times), kind="stable")

    def _append_texts(self, strings: Sequence[str]) -> Ints:
        return self._append(Texts.from_strings(strings))

    def _append(self, texts: Texts) -> Ints:
        with self._texts.open("ab") as file:
            file.write(texts.data.tobytes())
        bounds = self._text_bytes + texts.bounds.astype(np.int64)
        self._text_bytes += len(texts.data)
        return np.stack([bounds[:-1], bounds[1:]], axis=1)

    def _take(self, rows: Ints, bare: bool = False) -> SpoolBatch:
        records = np.asarray(self._map()[rows])
        data = np.asarray(np.memmap(self._texts, np.uint8, "c")) if self._text_bytes else np.empty(0, np.uint8)

        def strings(field: str) -> list[str]:
            starts, stops = records[field].T
            return Texts.gather(data, starts.copy(), stops - starts).to_strings()

        ids, groups = strings("id"), strings("group") if self._has_groups else []
        kept = strings("kept") if records["kept"].any() else []
        raw = _decode_raw(f"[{','.join(strings('raw'))}]") if not bare and records["raw"].any() else []
        texts, words = [parts for parts, _ in raw if parts], [words for _, words in raw]
        return SpoolBatch(
            ids, records["vector"].copy(), records["time"].copy(), records["usable"].copy(), kept, texts, words, groups
        )

    def _map(self) -> NDArray[Any]:
        """Mapped anew for each batch, so that pages already read do not pile up in memory."""
        return np.memmap(self._records, self._record, "r")

"""From a fetch of raw records to the engine's batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, cast

import msgspec
import numpy as np

from streamproc.encoders.tables.cells import Cells
from streamproc.engine.encoding import Encoded
from streamproc.engine.messages import Batch
from streamproc.engine.settings import Settings
from streamproc.engine.space import Space
from streamproc.engine.texts import Texts
from streamproc.kernels.arrays import Bools, Bytes, Floats, Ints
from streamproc.pipeline.records import formats
from streamproc.pipeline.records.binary import read_binary
from streamproc.pipeline.records.cells import CellReader
from streamproc.pipeline.records.documents import Documents, Layers, Parser
from streamproc.pipeline.records.envelopes import reach_into_envelopes, read_change
from streamproc.pipeline.records.fetch import Decoded, Fetch, Reject, RejectCode
from streamproc.pipeline.records.former_rows import FormerRows
from streamproc.pipeline.records.groups import GroupReader
from streamproc.pipeline.records.ids import check_ids, position_name, read_names
from streamproc.pipeline.records.keys import KeyReader
from streamproc.pipeline.records.layout import BY_OFFSET, GROUP, MAX_NESTING, MAX_RECORD_BYTES, TEXT, Layout
from streamproc.pipeline.records.lifting import VectorLifter
from streamproc.pipeline.records.optional_fields import AbsentFields, EarlyTimes, read_kept, read_times
from streamproc.pipeline.records.registry import Registry
from streamproc.pipeline.records.rows import ITEM_BITS, ITEM_MASK, Fault, Faults, Updates, pick, where
from streamproc.pipeline.records.standard import read_standard
from streamproc.pipeline.records.texts import TextReader, as_documents, embedded
from streamproc.pipeline.records.vectors import VectorReader

_LISTED_POINTS = 10
_COMPARED_KEYS = 32  # of a fetch, as reading a key can cost as much as reading its value
_UNREADABLE: dict[int, tuple[RejectCode, str]] = {
    formats.TOO_LARGE: ("too_large", f"the value is over {MAX_RECORD_BYTES >> 20} MiB"),
    formats.TOO_DEEP: ("too_deep", f"the value is nested over {MAX_NESTING} deep"),
    formats.EMPTY: ("malformed", "the value is empty; to delete a point, send a null value"),
    formats.FRAMED: ("schema", "the value is not JSON; if it has a schema, set schema.registry.url"),
}


class Decoder:
    """Gives the same rows and rejects for a record, whatever else is in its fetch.

    One that is `learning` reads a table that has no schema yet, and leaves its text in `Decoded.raw`.
    """

    def __init__(
        self, layout: Layout, settings: Settings, registry: Registry | None = None, learning: bool = False
    ) -> None:
        self._registry, self._learning = registry, learning
        self.configure(layout, settings)

    def configure(self, layout: Layout, settings: Settings) -> None:
        self._embedder, self._schema = settings.embedder, settings.schema
        self._takes_plain_text = bool(self._embedder and not layout.text)
        self._layout = layout = replace(layout, text=(TEXT,)) if self._takes_plain_text else layout
        self._space = Space(settings, layout.dimensions)
        self._parser = Parser(layout)
        self._texts = TextReader(layout)
        numbers = (CellReader if self._schema or self._learning else VectorReader)(layout)
        self._vectors = self._texts if self._embedder else numbers
        self._keys = KeyReader(layout, self._registry)
        self._former_rows = FormerRows(layout, self._keys)
        self._expects_envelopes = reach_into_envelopes(layout.paths)
        self._groups = GroupReader(layout, self._registry) if layout.group_by else None
        self._group_field = layout.group_fields[0] if len(layout.group_fields) == 1 else GROUP
        self._reads_only_standard = layout.paths == layout.group_fields and not {"time", "vector"} & set(layout.paths)
        lifts = type(self._vectors) is VectorReader and not self._expects_envelopes and VectorLifter.suits(layout)
        self._lifter = VectorLifter(layout, self._parser) if lifts else None
        self._absent, self._early_times = AbsentFields(layout), EarlyTimes(layout)
        # Unless something depends on it, a `time` field in some other spelling is no reason to lose a point.
        self._needs_times = bool(layout.time or settings.window or settings.max_points)

    def warm_up(self) -> None:
        """Compile or load the kernels."""
        self.decode(Fetch(0, 0, [None] * 2, [None, b"{}"], np.arange(2), np.zeros(2, np.int64)))

    def decode(self, fetch: Fetch) -> Decoded:
        """Bad input becomes rejects. Only a registry can make this block, or raise RegistryUnavailable.

        Texts have no vectors until `embed`, which costs far more.
        """
        faults = Faults()
        if self._registry:
            fetch = self._registry.unframe(fetch, faults)
        if self._takes_plain_text:
            fetch = msgspec.structs.replace(fetch, values=as_documents(fetch.values))
        values = cast(Sequence[bytes], fetch.values) if all(fetch.values) else [value or b"" for value in fetch.values]
        kinds, texts = formats.classify(values)
        tombstones = kinds == formats.EMPTY
        tombstones[tombstones] = [fetch.values[index] is None for index in np.flatnonzero(tombstones).tolist()]
        parts = [part for part in self._read(fetch, values, texts, kinds, tombstones, faults) if len(part.places)]
        rows = Updates.in_log_order(parts or [self._deletes(np.empty(0, np.int64), [])])

        records = rows.places >> ITEM_BITS
        deleted, stamps = rows.deleted, fetch.stamps[records]
        groups = self._groups.settle(rows, fetch.keys, faults) if self._groups else None
        ids = self._ids(fetch, rows, faults)
        if self._layout.id_fields and not self._keys.is_doubted:
            self._compare_keys(fetch, rows)
        encoded, raw = self._encode(rows, faults), rows.raw
        if self._needs_times:
            faults.add(rows.places[np.isinf(rows.times)], "bad_time", "the time is not finite")
        times = np.where(np.isfinite(rows.times), rows.times, stamps / 1000)
        sources = np.full(len(records), fetch.partition, np.int32)
        partial = rows.partial_rows() if self._layout.keep else None
        batch = Batch(ids, rows.vectors, deleted, times, stamps, sources, rows.kept, partial=partial, groups=groups)
        batch = encoded.into(batch)
        if faults:
            good = faults.clear_of(rows.places)
            batch, records, raw = batch.take(good), records[good], raw and where(raw, good)
        return Decoded(batch, fetch.offsets[records], _rejects(fetch, faults), raw)

    def embed(self, decoded: Decoded, should_stop: Callable[[], bool] = lambda: False) -> Decoded:
        """Give texts their vectors, if there is an embedder. Blocks, and raises Stopped soon after `should_stop`."""
        return embedded(decoded, self._embedder, should_stop) if self._embedder else decoded

    def narrow(self, batch: Batch) -> Batch:
        """For its way to the shards."""
        return msgspec.structs.replace(batch, vectors=self._space.narrow(batch.vectors))

    def is_plain_text(self, value: bytes) -> bool:
        return self._takes_plain_text and as_documents([value]) != [value]

    def _encode(self, rows: Updates, faults: Faults) -> Encoded:
        """All but embedding, which rejects nothing."""
        encoded, raw = Encoded(rows.vectors), rows.raw or [None] * len(rows.places)
        reasons: dict[int, str] = {}
        if self._embedder or self._learning:
            return encoded
        if self._schema:
            vectors, captions, reasons = self._schema.read(Cells(rows.vectors.astype(np.float64), raw))
            if captions:
                captions = [
                    "" if deleted else text for text, deleted in zip(captions, rows.deleted.tolist(), strict=True)
                ]
            encoded = Encoded.captioned(vectors, captions)
        elif self._layout.text:
            encoded = Encoded.captioned(rows.vectors, [text or "" for text in raw])
        for row, reason in (self._space.faults(encoded.vectors) | reasons).items():
            if not rows.deleted[row]:
                faults.add([rows.places[row]], "bad_number", reason)
        return encoded

    def _read(
        self, fetch: Fetch, values: Sequence[bytes], texts: Texts, kinds: Bytes, tombstones: Bools, faults: Faults
    ) -> Iterator[Updates]:
        places = np.arange(len(values)) << ITEM_BITS
        if (unreadable := (kinds > formats.BINARY) & ~tombstones).any():
            for kind, (code, reason) in _UNREADABLE.items():
                faults.add(places[unreadable & (kinds == kind)], code, reason)
        if tombstones.any():
            yield self._deletes(places[tombstones], [None] * int(tombstones.sum()))
        if (chosen := kinds == formats.JSON).any() and self._reads_only_standard:
            taken, vectors, times, groups = read_standard(texts, chosen, self._layout.dimensions, self._group_field)
            count, chosen = len(times), chosen & ~taken
            kept, deleted = Texts.blank(count), np.zeros(count, np.bool_)
            yield Updates(places[taken], vectors, times, [None] * count, kept, deleted, groups=groups)
        if chosen.any() and self._lifter:
            taken, documents, vectors = self._lifter.read(texts, chosen)
            chosen &= ~taken
            yield self._upserts(fetch, documents, vectors, faults)
        if chosen.any():
            yield from self._read_json(fetch, where(values, chosen), places[chosen], faults)
        if (chosen := kinds == formats.BINARY).any() and self._embedder:
            faults.add(places[chosen], "unsupported", "the value holds vectors, and this app embeds text")
        elif chosen.any():
            yield from read_binary(where(values, chosen), places[chosen], self._layout.dimensions, faults)

    def _read_json(self, fetch: Fetch, texts: list[bytes], places: Ints, faults: Faults) -> Iterator[Updates]:
        documents = self._parser.parse(texts, places, faults)
        marked = np.array(documents.marked_deleted(), np.int64)
        vectors: Sequence[Any] | None = None
        # Envelopes are looked for only where the features are not at hand, so plain records pay nothing for them.
        if self._expects_envelopes or len(marked) or (vectors := self._vectors.read_if_all_good(documents)) is None:
            documents, deletes = self._open_envelopes(fetch, documents, marked, faults)
            yield deletes
            vectors = self._vectors.read(documents, faults)
        yield self._upserts(fetch, documents, vectors, faults)

    def _open_envelopes(
        self, fetch: Fetch, documents: Documents, marked: Ints, faults: Faults
    ) -> tuple[Documents, Updates]:
        """The documents that hold a point, and the deletes that change events and `marked` rows ask for."""
        places = documents.places
        packed = places & ITEM_MASK > 0
        faults.add(places[marked[packed[marked]]], "unsupported", "a row marked as deleted needs a record of its own")
        suspects = np.full(len(places), self._expects_envelopes)
        if not self._expects_envelopes:
            suspects[marked] = suspects[self._vectors.lacking(documents)] = True
        rows = np.flatnonzero(suspects & ~packed)
        changes = faults.attempt(read_change, pick(documents.texts, rows), places[rows])
        unwrapped: dict[int, Layers] = {}
        ticks: dict[int, Layers] = {}
        deletes: dict[int, bytes | None] = {}
        wanted = faults.clear_of(places)
        for row, change in zip(rows.tolist(), changes, strict=True):
            if change is None:
                continue
            if change.new is None:
                wanted[row] = False
                try:
                    deletes[row] = self._former_rows.deleted(change, fetch.keys[places[row] >> ITEM_BITS])
                except Fault as fault:
                    faults.add([places[row]], fault.code, fault.reason)
            else:
                unwrapped[row] = change.new
                if change.ticks:
                    ticks[row] = change.ticks
                if former := self._former_rows.renamed(change):
                    deletes[row] = former
        deleting = places[list(deletes)]
        if self._layout.id == BY_OFFSET:
            faults.add(
                deleting, "bad_id", "a delete event names no point under --id offset; use --id key or --id FIELD"
            )
        return documents.with_changes(unwrapped, ticks, wanted), self._deletes(deleting, list(deletes.values()))

    def _upserts(self, fetch: Fetch, documents: Documents, vectors: Sequence[Any] | Floats, faults: Faults) -> Updates:
        """`vectors` are as their reader gave them, or an array if they were lifted."""
        layout, places = self._layout, documents.places
        groups = self._groups.read(documents, fetch.keys, faults) if self._groups else None
        times = read_times(documents, layout.time, faults if self._needs_times else Faults())
        names = [None] * len(places) if layout.id == BY_OFFSET else read_names(documents, layout, faults)
        kept, partial = read_kept(documents, layout.keep) if layout.keep else (Texts.blank(len(places)), None)
        captions = self._texts.captions(documents) if layout.text and not self._embedder else []
        self._early_times.look(documents, times)
        if self._absent:
            self._absent.look(documents, times, faults.clear_of(places))
        if faults:
            good = faults.clear_of(places)
            places, times, kept = places[good], times[good], kept.take(good)
            partial, groups = None if partial is None else partial[good], groups and groups.take(good)
            vectors = vectors[good] if isinstance(vectors, np.ndarray) else where(vectors, good)
            names, captions = where(names, good), where(captions, good)
        array, raw = (vectors, None) if isinstance(vectors, np.ndarray) else self._vectors.gather(vectors)
        deleted = np.zeros(len(places), np.bool_)
        return Updates(places, array, times, names, kept, deleted, captions or raw, partial, groups)

    def _deletes(self, places: Ints, names: Sequence[bytes | None]) -> Updates:
        count = len(places)
        vectors, times = np.zeros((count, self._layout.dimensions), np.float32), np.full(count, np.nan)
        return Updates(places, vectors, times, names, Texts.blank(count), np.ones(count, np.bool_))

    def _compare_keys(self, fetch: Fetch, rows: Updates) -> None:
        upserts = np.flatnonzero(~rows.deleted & (rows.places & ITEM_MASK == 0))
        sample = upserts[:: len(upserts) // _COMPARED_KEYS + 1]
        keys = pick(fetch.keys, rows.places[sample] >> ITEM_BITS)
        self._keys.compare(zip(keys, pick(rows.names, sample), strict=True))

    def _ids(self, fetch: Fetch, rows: Updates, faults: Faults) -> Texts:
        names, keyed = self._names(fetch, rows, faults)
        ids = Texts.from_bytes(names)
        if keyed.any() and len(odd := np.flatnonzero(keyed & self._keys.needs_reading(ids))):
            names, read = list(names), faults.attempt(self._keys.read, pick(names, odd), rows.places[odd])
            for row, name in zip(odd.tolist(), read, strict=True):
                names[row] = name or b""
            ids = Texts.from_bytes(names)
        check_ids(ids, names, rows.places, faults)
        return ids

    def _names(self, fetch: Fetch, rows: Updates, faults: Faults) -> tuple[Sequence[bytes], Bools]:
        """A row is named by its value, else its key, else its position. Also returns which names are keys."""
        by_offset, deleted = self._layout.id == BY_OFFSET, rows.deleted
        names = [None] * len(deleted) if by_offset else rows.names
        if None not in names:
            return cast(Sequence[bytes], names), np.zeros(len(names), np.bool_)
        keyed = deleted if by_offset else rows.places & ITEM_MASK == 0
        if keyed.all() and names.count(None) == len(names):
            keys = fetch.keys if len(names) == len(fetch.keys) else pick(fetch.keys, rows.places >> ITEM_BITS)
            if all(keys):
                return cast(Sequence[bytes], keys), keyed
        keys = pick(fetch.keys, rows.places >> ITEM_BITS)
        keyless = [rows.places[row] for row in np.flatnonzero(deleted).tolist() if not (keys[row] or names[row])]
        faults.add(keyless, "bad_id", "a delete needs the id of its point as its key")
        keyed = keyed & np.fromiter(map(bool, keys), np.bool_, len(keys))
        if names.count(None) < len(names):
            keyed &= np.array([name is None for name in names])
        return [
            name if name is not None else key if key and wanted else position_name(fetch, place)
            for name, key, wanted, place in zip(names, keys, keyed.tolist(), rows.places.tolist(), strict=True)
        ], keyed


def _rejects(fetch: Fetch, faults: Faults) -> list[Reject]:
    """One for each record with faults, so that a packed record is not written back once for each bad point."""
    rejects = []
    for index, group in groupby(sorted(faults), lambda place: place >> ITEM_BITS):
        places = list(group)
        code, reason = faults[places[0]]
        if places[0] & ITEM_MASK:
            listed = [f"point {place & ITEM_MASK}: {faults[place][1]}" for place in places[:_LISTED_POINTS]]
            more = [f"and {len(places) - len(listed):,} more"] if len(places) > len(listed) else []
            reason = "; ".join(listed + more)
        rejects.append(Reject(index, int(fetch.offsets[index]), code, reason))
    return rejects

"""Corrections on their way to the merge's owner, from another worker or from the command line."""

from collections.abc import Iterator

import msgspec

from streamproc.engine.corrections import Correction, Presence, Request, Unknown
from streamproc.engine.texts import Texts
from streamproc.pipeline.web.protocol import Worker


class FindPoints(msgspec.Struct, frozen=True, tag=True):
    shards: list[int]
    ids: list[str]


class FoundPoints(msgspec.Struct, frozen=True, tag=True):
    shard: int
    presence: Presence


class Correct(msgspec.Struct, frozen=True, tag=True):
    request: Request
    token: str  # random, so that a question which is asked again makes no second correction


class Undo(msgspec.Struct, frozen=True, tag=True):
    number: int


class ListCorrections(msgspec.Struct, frozen=True, tag=True):
    group: str | None = None  # None for all


class Corrected(msgspec.Struct, frozen=True, tag=True):
    """All corrections, or the one that was made or undone; or else why it was refused."""

    records: list[Correction] = []
    refusal: str = ""
    is_unknown: bool = False


CorrectionQuestion = FindPoints | Correct | Undo | ListCorrections
CorrectionAnswer = FoundPoints | Corrected


def correction_answers(worker: Worker, question: CorrectionQuestion) -> Iterator[CorrectionAnswer]:
    """One answer for each thing asked about that this worker owns. Blocks."""
    match question:
        case FindPoints(shards, ids):
            texts = Texts.from_strings(ids)
            for index, presence in worker.read_shards(lambda shard: shard.presence(texts), shards).items():
                yield FoundPoints(index, presence)
        case ListCorrections(group) if (overview := worker.overview()) is not None:
            yield Corrected([record for record in overview.corrections.values() if group in (None, record.group)])
        case Correct(request, token):
            yield from _change(worker, request, token)
        case Undo(number):
            yield from _change(worker, number, "")


def _change(worker: Worker, wanted: Request | int, token: str) -> Iterator[Corrected]:
    outcome = worker.correct(wanted, token)
    if isinstance(outcome, Correction):
        yield Corrected([outcome])
    elif outcome is not None:
        yield Corrected(refusal=str(outcome), is_unknown=isinstance(outcome, Unknown))

"""Making, listing and undoing corrections, for the HTTP routes and the commands. Each function raises Refusal."""

import secrets
from functools import partial

import msgspec

from streamproc.engine.corrections import Correction, Request, Unknown
from streamproc.pipeline.web.asking import Asker
from streamproc.pipeline.web.correction_questions import (
    Correct,
    Corrected,
    FindPoints,
    FoundPoints,
    ListCorrections,
    Undo,
)
from streamproc.pipeline.web.errors import Refusal
from streamproc.pipeline.web.parameters import MAX_ID
from streamproc.pipeline.web.protocol import RENAME_SECONDS

_FORMS = '{"merge": [6, 16]}, {"split": 7} or {"assign": ["t1"], "to": 6}'


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    merge: list[int] | None = None
    split: int | None = None
    assign: list[str | int] | None = None
    to: int | str | None = None


def read_request(body: bytes) -> Request:
    try:
        given = msgspec.json.decode(body, type=_Body)
        ids = None if given.assign is None else list(map(str, given.assign))
        return Request.of(given.merge, given.split, ids, given.to)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal(400, f"send {_FORMS}: {error}") from error
    except (Unknown, ValueError) as error:
        raise Refusal(404 if isinstance(error, Unknown) else 400, str(error)) from error


async def make(asker: Asker, request: Request, token: str | None = None, group: str | None = None) -> Correction:
    """With a `group`, the points of any other are unknown."""
    if request.assign:
        answers = await asker.every_shard(partial(FindPoints, ids=request.assign), FoundPoints)
        try:
            request = request.of_live_points([answer.presence for answer in answers], group)
        except Unknown as error:
            raise Refusal(404, str(error)) from error
        except ValueError as error:
            raise Refusal(409, str(error)) from error
    return (await _ask(asker, Correct(request, token or secrets.token_hex(8))))[0]


def read_number(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise Refusal(400, f"a correction's number is a whole number, not {text!r:.40}") from None


async def undo(asker: Asker, number: int, group: str | None = None) -> Correction:
    if abs(number) > MAX_ID or (group and number not in [record.id for record in await listing(asker, group)]):
        raise Refusal(404, f"no correction has the number {number}")
    return (await _ask(asker, Undo(number)))[0]


async def listing(asker: Asker, group: str | None = None) -> list[Correction]:
    return await _ask(asker, ListCorrections(group))


async def _ask(asker: Asker, question: Correct | Undo | ListCorrections) -> list[Correction]:
    answer = await asker.owner(question, Corrected, "the merge", RENAME_SECONDS)
    if answer.refusal:
        raise Refusal(404 if answer.is_unknown else 409, answer.refusal)
    return answer.records

"""Numbers in a request's path and query. Each reader raises Refusal, with the cause."""

from aiohttp import web

from streamproc.engine.names import Nameable
from streamproc.errors import UserError
from streamproc.pipeline.group_filter import checked_group
from streamproc.pipeline.web.errors import Refusal

USUAL_LIMIT, MAX_LIMIT = 100, 1000  # rows on a page
MAX_ID = 2**31 - 1


def path_id(request: web.Request, kind: Nameable = "cluster") -> int:
    if abs(number := int(request.match_info["id"])) > MAX_ID:
        raise not_live(number, kind)
    return number


def page_limit(request: web.Request) -> int:
    return whole_number(request, "limit", 1, MAX_LIMIT) or USUAL_LIMIT


def whole_number(request: web.Request, name: str, least: int, most: int) -> int | None:
    if not (text := request.query.get(name)):
        return None
    if not (text.isascii() and text.removeprefix("-").isdecimal() and len(text) <= 10 and least <= int(text) <= most):
        raise Refusal(400, f"{name} must be a whole number from {least} to {most}")
    return int(text)


def wanted_group(request: web.Request, is_grouped: bool) -> str | None:
    """None for all."""
    try:
        return checked_group(request.query.get("group"), is_grouped, "group")
    except UserError as error:
        raise Refusal(400, str(error)) from error


def is_set(request: web.Request, name: str) -> bool:
    if (text := request.query.get(name, "false")) not in ("true", "false"):
        raise Refusal(400, f"{name} must be true or false")
    return text == "true"


def not_live(number: int, kind: Nameable, group: str | None = None) -> Refusal:
    return Refusal(404, f"no live {kind}{' of this group' if group else ''} has the id {number}")

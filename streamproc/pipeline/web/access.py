"""Who may see point data, and the headers that keep other sites' pages away from it."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from aiohttp import web

from streamproc.pipeline.web.errors import Refusal

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def check_access(request: web.Request, token: str, loopback_only: bool) -> None:
    """Raise Refusal unless the request may see point data."""
    if token:
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(_raw(offered.strip()), _raw(token)):
            raise Refusal(401, "send this worker's --http-token as 'Authorization: Bearer TOKEN'")
    elif not loopback_only:
        # The peer's address proves nothing: behind a sidecar proxy, every client comes from loopback.
        raise Refusal(403, "this worker listens beyond loopback, so point data needs --http-token to be set")
    elif not is_loopback(_host_name(request.host)):
        # A site can point its own name at 127.0.0.1, but the browser still sends that name.
        raise Refusal(403, "address this worker as localhost or 127.0.0.1, or set --http-token")


def check_origin(request: web.Request) -> None:
    """Raise Refusal if another site's page sends a write. A second lock, as its preflight gets no leave."""
    headers = request.headers
    if site := headers.get("Sec-Fetch-Site"):
        is_foreign = site not in ("same-origin", "none")
    else:  # browsers send that header only to HTTPS and loopback
        own = {request.host, *map(str.strip, headers.get("X-Forwarded-Host", request.host).split(","))}
        is_foreign = "Origin" in headers and headers["Origin"].partition("://")[2] not in own
    if is_foreign:
        raise Refusal(403, "a page from another origin may not write; a proxy must pass on Host or X-Forwarded-Host")


async def add_safety_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _raw(text: str) -> bytes:
    return text.encode(errors="surrogateescape")

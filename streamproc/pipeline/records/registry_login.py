"""The Schema Registry client's settings, from the connection's."""

import math
from typing import Any

from streamproc.errors import UserError
from streamproc.pipeline.kafka.client_settings import OIDC
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.tokens import Token, Tokens, client_credentials

_SOURCE = "bearer.auth.credentials.source"
_CLIENT = ("bearer.auth.issuer.endpoint.url", "bearer.auth.client.id", "bearer.auth.client.secret")
_NEEDED_BY = {"STATIC_TOKEN": ("bearer.auth.token",), "OAUTHBEARER": _CLIENT, "SASL_OAUTHBEARER_INHERIT": ()}


def client_settings(connection: Connection) -> dict[str, Any]:
    """Raises UserError."""
    own: dict[str, Any] = {name.removeprefix("schema.registry."): value for name, value in connection.registry.items()}
    if "@" in own["url"] or not all(url.strip().startswith(("http://", "https://")) for url in own["url"].split(",")):
        raise UserError("schema.registry.url must be an http(s) URL; put any password in basic.auth.user.info")
    bearer = {name: own.pop(name) for name in list(own) if name.startswith("bearer.")}
    if not bearer:
        return own
    if "basic.auth.user.info" in own:
        raise UserError("the Schema Registry takes either basic.auth.user.info or bearer.auth.* settings, not both")
    tokens = _tokens(connection, bearer)
    # The client's own sources demand a scope and a logical cluster, which only some registries have.
    fields = {"bearer.auth.logical.cluster": ""} | {
        n: v for n, v in bearer.items() if n.endswith(("cluster", "pool.id"))
    }
    return own | {
        _SOURCE: "CUSTOM",
        "bearer.auth.custom.provider.config": {},
        "bearer.auth.custom.provider.function": lambda _: fields | {"bearer.auth.token": tokens.current().text},
    }


def _tokens(connection: Connection, bearer: dict[str, str]) -> Tokens:
    source = bearer.get(_SOURCE, "STATIC_TOKEN" if "bearer.auth.token" in bearer else "OAUTHBEARER")
    if missing := [name for name in _NEEDED_BY[source] if not bearer.get(name)]:
        raise UserError(f"{_SOURCE} {source} also needs {' and '.join(missing)}")
    if source == "STATIC_TOKEN":
        return Tokens(lambda: Token(bearer["bearer.auth.token"], math.inf))
    if source == "OAUTHBEARER":
        url, client, secret = map(bearer.__getitem__, _CLIENT)
        return client_credentials(url, client, secret, bearer.get("bearer.auth.scope"), connection.https_authority)
    if connection.tokens is None or connection.mechanism != OIDC:
        raise UserError(f"{_SOURCE} {source} needs sasl.mechanism {OIDC}")
    return connection.tokens

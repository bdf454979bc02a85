"""A broker that enforces ACLs, with a listener for each way to log in."""

from types import SimpleNamespace

import pytest

from streamproc.pipeline.local.broker import LocalBroker
from tests.pipeline.kafka.certificates import Authority
from tests.pipeline.kafka.secured import LISTENERS, SECRET
from tests.pipeline.kafka.token_server import AUDIENCE, ISSUER, TokenServer

MODULES = "org.apache.kafka.common.security"


@pytest.fixture(scope="session")
def secure(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secure")
    authority = Authority(folder, "authority")
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": authority.issue("broker"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": authority.file,
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    passwords = " ".join(f'user_{user}="{SECRET}"' for user in ("me", "sender", "reader"))
    for listener in ("listener.name.login", "listener.name.both"):
        properties[f"{listener}.plain.sasl.jaas.config"] = f"{MODULES}.plain.PlainLoginModule required {passwords};"
        for bits in (256, 512):
            properties[f"{listener}.scram-sha-{bits}.sasl.jaas.config"] = f"{MODULES}.scram.ScramLoginModule required;"
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=me,password={SECRET}]" for bits in (256, 512)]
    with TokenServer() as tokens:
        properties |= _oidc_listener(tokens)
        listeners = LISTENERS | {"TOKEN": "SASL_SSL"}
        kafka = LocalBroker(folder / "kafka", listeners=listeners, properties=properties, format_options=users)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("JAVA_TOOL_OPTIONS", f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={tokens.url}")
            kafka.start()
        client = authority.issue("me", SECRET)
        yield SimpleNamespace(kafka=kafka, ca=authority.file, client=client, folder=folder, tokens=tokens)
        kafka.kill()


def _oidc_listener(tokens):
    settings = {
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "oauthbearer.sasl.jaas.config": f"{MODULES}.oauthbearer.OAuthBearerLoginModule required;",
        "oauthbearer.sasl.server.callback.handler.class": f"{MODULES}.oauthbearer.OAuthBearerValidatorCallbackHandler",
        "oauthbearer.connections.max.reauth.ms": "3600000",  # with any limit, a session ends when its token does
        "sasl.oauthbearer.jwks.endpoint.url": tokens.url,
        "sasl.oauthbearer.expected.issuer": ISSUER,
        "sasl.oauthbearer.expected.audience": AUDIENCE,
        "sasl.oauthbearer.clock.skew.seconds": "0",
    }
    return {f"listener.name.token.{name}": value for name, value in settings.items()}

"""Token logins. AWS's signer gets made-up credentials, and contacts nothing."""

import asyncio
import base64
import time
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

from streamproc.errors import UserError
from streamproc.pipeline.kafka.connection import Connection
from streamproc.pipeline.kafka.tokens import Token, Tokens, TokenUnavailable

MSK = {"security.protocol": "SASL_SSL", "sasl.mechanism": "AWS_MSK_IAM"}


@pytest.fixture
def aws(monkeypatch, tmp_path):
    for name in ("PROFILE", "REGION", "DEFAULT_REGION", "SESSION_TOKEN"):
        monkeypatch.delenv(f"AWS_{name}", raising=False)
    made_up = {"ACCESS_KEY_ID": "MADEUP", "SECRET_ACCESS_KEY": "made-up", "EC2_METADATA_DISABLED": "true"}
    for name, value in (made_up | dict.fromkeys(["CONFIG_FILE", "SHARED_CREDENTIALS_FILE"], tmp_path / "none")).items():
        monkeypatch.setenv(f"AWS_{name}", str(value))


def test_a_token_is_renewed_early_and_outlasts_a_short_outage(monkeypatch):
    clock, fetched = SimpleNamespace(now=0), []

    def fetch():
        if 160 <= clock.now < 190:
            raise TokenUnavailable
        fetched.append(clock.now)
        return Token(str(clock.now), clock.now + 100)

    def text_at(now):
        clock.now = now
        return tokens.current().text

    monkeypatch.setattr("streamproc.pipeline.kafka.tokens.time", SimpleNamespace(time=lambda: clock.now))
    tokens = Tokens(fetch)
    assert list(map(text_at, [0, 79, 80, 170])) == ["0", "0", "80", "80"]
    with pytest.raises(TokenUnavailable):
        text_at(180)
    assert (text_at(190), fetched) == ("190", [0, 80, 190])


@pytest.mark.parametrize(
    ("broker", "region"),
    [
        ("b-1.demo.abc123.c2.kafka.eu-west-1.amazonaws.com:9098", "eu-west-1"),
        ("boot-abc123.c3.kafka-serverless.us-east-2.amazonaws.com:9098", "us-east-2"),
        ("kafka.example:9098", "ap-south-1"),
    ],
)
def test_both_clients_get_a_token_that_is_signed_for_the_brokers_region(aws, monkeypatch, broker, region):
    monkeypatch.setenv("AWS_REGION", "ap-south-1")
    connection = Connection(broker, MSK)  # which opens nothing
    settings, credentials = connection.confluent(), connection.faust()["broker_credentials"]
    token, expires = settings["oauth_cb"]("")
    assert settings["sasl.mechanism"] == credentials.mechanism.value == "OAUTHBEARER"
    assert asyncio.run(credentials.oauth_cb.token()) == token
    query = parse_qs(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query)
    key, _, signed_for, service, _ = query["X-Amz-Credential"][0].split("/")
    assert (key, signed_for, service) == ("MADEUP", region, "kafka-cluster")
    assert 0 < expires - time.time() <= 900


def test_a_region_that_cannot_be_told_is_asked_for(aws):
    with pytest.raises(UserError, match="AWS_REGION"):
        Connection("kafka.example:9098", MSK)


def test_the_signers_token_logs_in(aws, monkeypatch, secure):
    """Only MSK can check AWS's signature, so the signer hands out a token that this broker knows."""

    def sign(_region):
        token, expires = secure.tokens.sign("me")
        return token, 1000 * expires

    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setattr(MSKAuthTokenProvider, "generate_auth_token", sign)
    Connection(secure.kafka.addresses["TOKEN"], MSK | {"ssl.ca.location": secure.ca}).check()


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"client.secret": "guessed"}, r"HTTP 401 \(invalid_client\); check the client's id"),
        ({"scope": "another-audience"}, r"check sasl\.oauthbearer\.scope"),
    ],
)
def test_oidc_mistakes_are_named(secure, mistake, words):
    settings = {"security.protocol": "SASL_SSL", "ssl.ca.location": secure.ca} | secure.tokens.login("me")
    settings |= {f"sasl.oauthbearer.{name}": value for name, value in mistake.items()}
    with pytest.raises(UserError, match=words) as error:
        Connection(secure.kafka.addresses["TOKEN"], settings).check()
    assert "guessed" not in str(error.value)

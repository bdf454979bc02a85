"""Reading and checking the Kafka client settings, from a properties file and from the environment."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

from streamproc.errors import UserError

MAX_RECORD_BYTES = 512 * 1024  # of any record or batch that is written, and so the least max.message.bytes
BATCH_BYTES = MAX_RECORD_BYTES - 4096  # a broker that compresses can make a batch a little larger

_CHOICES = {
    "security.protocol": ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    "sasl.mechanism": ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
    "ssl.endpoint.identification.algorithm": ("https", "none"),
}
_LOGIN = ("sasl.mechanism", "sasl.username", "sasl.password")
_TLS_FILES = ("ssl.ca.location", "ssl.certificate.location", "ssl.key.location")
REGISTRY_SETTINGS = ("schema.registry.url", "basic.auth.user.info", *(f"schema.registry.{name}" for name in _TLS_FILES))
_KNOWN = {"bootstrap.servers", "ssl.key.password", *_CHOICES, *_LOGIN, *_TLS_FILES, *REGISTRY_SETTINGS}
_ALIASES = {"sasl.mechanisms": "sasl.mechanism", "schema.registry.basic.auth.user.info": "basic.auth.user.info"}

_PREFIX = "STREAMPROC_KAFKA_"
_PROPERTY = re.compile(r"([a-z][a-z0-9_]*(?:\.[a-z0-9_]+)*)\s*=\s*(.*)")
_JAAS_OPTION = re.compile(r"""\b(username|password)\s*=\s*(["'])(.*?)\2""")

log = logging.getLogger(__name__)


def read_properties(file: Path) -> dict[str, str]:
    """`name=value` lines, as kcat and Kafka's own tools take them."""
    settings = {}
    text = re.sub(r"\\\n\s*", "", file.read_text("utf-8-sig", errors="replace"))
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if match := _PROPERTY.fullmatch(line):
            settings[_ALIASES.get(match[1], match[1])] = match[2]
        elif line and not line.startswith(("#", "!")):
            raise UserError(f"line {number} of {file} is not name=value")
    if "sasl.jaas.config" in settings:
        options = _JAAS_OPTION.findall(settings.pop("sasl.jaas.config"))
        return {f"sasl.{name}": value for name, _, value in options} | settings
    return settings


def read_environment(environment: Mapping[str, str]) -> dict[str, str]:
    """STREAMPROC_KAFKA_SASL_PASSWORD sets sasl.password. With _FILE added, the variable names a file that holds it."""
    settings = {}
    for variable, value in environment.items():
        if variable.startswith(_PREFIX) and variable != f"{_PREFIX}CONFIG" and value:
            name = variable.removeprefix(_PREFIX).removesuffix("_FILE").lower().replace("_", ".")
            settings[_ALIASES.get(name, name)] = _read_secret(variable, value) if variable.endswith("_FILE") else value
    return settings


def checked(given: Mapping[str, str]) -> dict[str, str]:
    """The settings that both clients honour, in one spelling. A security setting is never silently dropped."""
    unknown = sorted(given.keys() - _KNOWN)
    for name in unknown:
        if name.startswith(("security.", "sasl.", "ssl.")):
            known = ", ".join(sorted(other for other in _KNOWN if other.startswith(name.split(".")[0])))
            raise UserError(f"the Kafka setting {name} is not supported; these are: {known}")
    if unknown:
        log.warning("Ignoring Kafka settings that streamproc does not take: %s", ", ".join(unknown))
    settings = {"security.protocol": "PLAINTEXT"} | {name: value for name, value in given.items() if name in _KNOWN}
    for name in settings.keys() & _CHOICES:
        settings[name] = _choose(name, settings[name])
    _check_protocol(settings)
    for name, value in settings.items():
        if name.endswith(".location") and not Path(value).is_file():
            raise UserError(f"{name} does not name a file that exists")
    return settings


def _choose(name: str, value: str) -> str:
    # Java turns the host name check off with an empty value.
    for choice in _CHOICES[name]:
        if choice.lower() == (value.lower() or "none"):
            return choice
    raise UserError(f"{name} must be one of {', '.join(_CHOICES[name])}")


def _check_protocol(settings: Mapping[str, str]) -> None:
    protocol = settings["security.protocol"]
    for name in settings:
        family = name.split(".")[0].upper()
        if family in ("SASL", "SSL") and family not in protocol:
            raise UserError(f"{name} is set, but security.protocol is {protocol}, which does not use {family}")
    missing = [name for name in _LOGIN if not settings.get(name)]
    if "SASL" in protocol and missing:
        raise UserError(f"security.protocol {protocol} also needs {' and '.join(missing)}")
    if ("ssl.certificate.location" in settings) != ("ssl.key.location" in settings):
        raise UserError("mutual TLS needs both ssl.certificate.location and ssl.key.location")


def _read_secret(variable: str, path: str) -> str:
    try:
        return Path(path).read_text("utf-8", errors="replace").rstrip("\r\n")
    except OSError as error:
        # The path is left out, in case the secret itself was put there by mistake.
        raise UserError(f"cannot read the file that {variable} names: {error.strerror}") from None

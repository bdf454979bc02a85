"""Clients' settings and ACLs for the `secure` broker."""

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
)

from streamproc.pipeline.kafka.connection import Connection

SECRET = "s3cret-Passw0rd"
LISTENERS = {"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_PLAINTEXT", "BOTH": "SASL_SSL"}


def settings_for(secure, listener, mechanism=None):
    mechanism = mechanism or ("SCRAM-SHA-512" if listener == "BOTH" else "PLAIN")
    settings = {"security.protocol": LISTENERS[listener]}
    if "SSL" in LISTENERS[listener]:
        settings["ssl.ca.location"] = secure.ca
    if "SASL" in LISTENERS[listener]:
        settings |= {"sasl.mechanism": mechanism, "sasl.username": "me", "sasl.password": SECRET}
    if listener == "MUTUAL":
        files = dict.fromkeys(["ssl.certificate.location", "ssl.key.location"], secure.client)
        settings |= files | {"ssl.key.password": SECRET}
    return settings


def as_variables(settings):
    return {"STREAMPROC_KAFKA_" + name.upper().replace(".", "_"): value for name, value in settings.items()}


def grant(secure, app, user, table):
    acls = [
        AclBinding(
            kind,
            pattern.format(app),
            ResourcePatternType.PREFIXED if pattern.endswith("-") else ResourcePatternType.LITERAL,
            f"User:{user}",
            "*",
            AclOperation[operation],
            AclPermissionType.ALLOW,
        )
        for kind, pattern, operations in table
        for operation in operations.split()
    ]
    admin = AdminClient(Connection(secure.kafka.address).confluent())
    for created in admin.create_acls(acls).values():
        created.result()

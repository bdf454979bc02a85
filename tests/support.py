"""What tests in many folders need: the repository, an HTTP client, and waiting."""

import json
import time
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

ROOT = Path(__file__).parents[1]


class Reply(NamedTuple):
    status: int
    text: str
    headers: dict

    def json(self):
        return json.loads(self.text)


def call(url, path, body=None, method=None, **headers):
    """GET, or POST `body`: bytes as they are, and anything else as JSON."""
    client = HTTPConnection(urlsplit(url).netloc, timeout=30)
    data = body if body is None or isinstance(body, bytes) else json.dumps(body)
    try:
        client.request(method or ("GET" if body is None else "POST"), path, data, headers)
        response = client.getresponse()
        return Reply(response.status, response.read().decode(), dict(response.headers))
    finally:
        client.close()


def eventually(check, seconds=60):
    """Repeat `check` until it passes its assertions and does not return False."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result is not False
            return result
        except (AssertionError, ConnectionError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.2)

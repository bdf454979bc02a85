"""An OIDC provider on loopback: a token endpoint for client credentials, and the key that checks its tokens."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

ISSUER, AUDIENCE, CLIENT_SECRET = "tests", "kafka", "cl1ent-s3cret"


def _encoded(data):
    return base64.urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).decode().rstrip("=")


class TokenServer(ThreadingHTTPServer):
    """Knows every client that has CLIENT_SECRET. The scope that is asked for becomes the token's audience."""

    def __init__(self, lifetime=3600):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/token"
        self.lifetime, self.down = lifetime, False
        self.issued = []  # each token, with the User-Agent that asked for it and its expiry
        self._key = rsa.generate_private_key(65537, 2048)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def login(self, client):
        names = "token.endpoint.url", "client.id", "client.secret", "scope"
        values = self.url, client, CLIENT_SECRET, AUDIENCE
        return {"sasl.mechanism": "OAUTHBEARER"} | {
            f"sasl.oauthbearer.{name}": value for name, value in zip(names, values, strict=True)
        }

    def keys(self):
        modulus = _encoded(self._key.public_key().public_numbers().n.to_bytes(256))
        return {"keys": [{"kty": "RSA", "kid": "only", "alg": "RS256", "use": "sig", "n": modulus, "e": "AQAB"}]}

    def sign(self, client, audience=AUDIENCE):
        """A token, and when it expires."""
        now = int(time.time())
        claims = {"iss": ISSUER, "aud": audience, "sub": client, "iat": now, "exp": now + self.lifetime}
        text = f"{_encoded({'alg': 'RS256', 'kid': 'only'})}.{_encoded(claims | {'jti': str(len(self.issued))})}"
        return f"{text}.{_encoded(self._key.sign(text.encode(), padding.PKCS1v15(), hashes.SHA256()))}", claims["exp"]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._reply(200, self.server.keys())

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        client, _, secret = base64.b64decode(self.headers["Authorization"].split()[1]).decode().partition(":")
        if self.server.down:
            return self._reply(503, {})
        if secret != CLIENT_SECRET or form["grant_type"] != ["client_credentials"]:
            return self._reply(401, {"error": "invalid_client", "error_description": f"{secret} is wrong"})
        token, expires = self.server.sign(client, *form.get("scope", []))
        self.server.issued.append((token, self.headers["User-Agent"] or "", expires))
        self._reply(200, {"access_token": token, "token_type": "Bearer", "expires_in": expires - time.time()})

    def _reply(self, status, body):
        text = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(text))
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass

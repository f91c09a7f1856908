"""A simulated OpenID provider on loopback. It checks the client's secret and PKCE, and can be told to lie."""

import base64
import hashlib
import json
import secrets
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey

CLIENT_ID, CLIENT_SECRET = "moorage", "a-client-secret"


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.key = f"http://127.0.0.1:{self.server_port}", RSAKey.generate_key(parameters={"kid": "1"})
        self.grants, self.profiles = {}, {}

    def approve(self, authorization_url, claims, userinfo=None, key=None):
        """Stands for the person who logs in. Returns the path to which their browser is sent back."""
        asked, code, now = dict(parse_qsl(urlsplit(authorization_url).query)), secrets.token_hex(), int(time.time())
        usual = {"iss": self.url, "aud": asked["client_id"], "nonce": asked["nonce"], "iat": now, "exp": now + 300}
        self.grants[code] = asked, jwt.encode({"alg": "RS256", "kid": "1"}, usual | claims, key or self.key)
        self.profiles[f"Bearer {code}"] = {"sub": claims["sub"]} | (userinfo or {})
        return f"{urlsplit(asked['redirect_uri']).path}?{urlencode({'code': code, 'state': asked['state']})}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = self.server.url
        endpoints = {f"{name}_endpoint": f"{url}/{name}" for name in ("authorization", "token", "userinfo")}
        documents = {
            "/.well-known/openid-configuration": {"issuer": url, "jwks_uri": f"{url}/keys", **endpoints},
            "/keys": {"keys": [self.server.key.as_dict(private=False)]},
            "/userinfo": self.server.profiles.get(self.headers["Authorization"]),
        }
        self._reply(200, documents[self.path])

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        asked, id_token = self.server.grants.pop(form.get("code"), ({}, None))
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        client = "Basic " + base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        if (asked.get("code_challenge"), self.headers["Authorization"]) == (challenge.decode(), client):
            self._reply(200, {"access_token": form["code"], "token_type": "Bearer", "id_token": id_token})
        else:
            self._reply(400, {"error": "invalid_grant"})

    def _reply(self, status, document):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


@contextmanager
def running():
    with Provider() as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        try:
            yield provider
        finally:
            provider.shutdown()

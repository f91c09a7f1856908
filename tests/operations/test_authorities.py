"""HTTPS clients trust what the system trusts. OpenSSL's own variables stand for the system's store."""

import hashlib
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from portal.accounts import keystone, oidc
from scheduler.agent.drivers.images import ImageCache
from scheduler.agent.protocol import Image
from tests.certificates import Certificate
from tests.parts import program


def document(url):
    return json.dumps({"issuer": url}).encode()


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        body = document(f"https://127.0.0.1:{self.server.server_port}")
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def private(tmp_path, monkeypatch):
    """The URL and certificate of a server that a private authority vouches for."""
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("SSL_CERT_FILE", str(Certificate.make(tmp_path / "public").file))
    certificate = Certificate.make(tmp_path / "private")
    with HTTPServer(("127.0.0.1", 0), Answer) as server:
        server.socket = certificate.serving().wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}", certificate
        server.shutdown()


def fetch_an_image(url, folder):
    image = Image(url=url, sha256=hashlib.sha256(document(url)).hexdigest())
    ImageCache(folder / "cache").link(image, folder / "image", 100)


def ask_keystone(url, folder):
    with keystone._client.__wrapped__() as client:
        client.get(url).raise_for_status()


@pytest.mark.parametrize("call", [fetch_an_image, ask_keystone])
def test_an_authority_that_is_added_to_the_system_is_trusted(call, private, tmp_path, monkeypatch):
    url, certificate = private
    with pytest.raises(Exception, match="certificate verify failed"):
        call(url, tmp_path)
    subprocess.run([program("openssl"), "rehash", certificate.file.parent], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_DIR", str(certificate.file.parent))
    call(url, tmp_path)


def test_single_sign_on_trusts_the_systems_file_of_authorities(private, monkeypatch):
    url, certificate = private
    with pytest.raises(OSError, match="certificate verify failed"):
        oidc._client.__wrapped__(url, "moorage", "").load_server_metadata()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate.file))
    oidc._client.__wrapped__(url, "moorage", "").load_server_metadata()

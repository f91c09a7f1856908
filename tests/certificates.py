"""A self-signed certificate for servers on loopback."""

import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.parts import program


@dataclass(frozen=True)
class Certificate:
    file: Path
    key: Path

    @classmethod
    def make(cls, folder, names="IP:127.0.0.1"):
        folder.mkdir(exist_ok=True)
        made = cls(folder / "certificate.pem", folder / "certificate.key")
        request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName={names}"
        files = ["-subj", f"/O={folder.name}", "-out", made.file, "-keyout", made.key]
        subprocess.run([program("openssl"), *request.split(), *files], check=True, capture_output=True)
        return made

    def serving(self):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.file, self.key)
        return tls

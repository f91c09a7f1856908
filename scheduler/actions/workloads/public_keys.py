"""An OpenSSH public key or certificate, as one line of an `authorized_keys` file."""

import base64
import hashlib
from typing import Annotated

from pydantic import AfterValidator, StringConstraints


def refuse_private(text: str) -> str:
    if "PRIVATE KEY" in text:
        raise ValueError("This is a private key. Give the public one, from the file that ends in .pub")
    return text


def _check(line: str) -> str:
    # Imported late, like the others below: they take 8 MB, and a worker checks no key.
    from cryptography.exceptions import UnsupportedAlgorithm

    refuse_private(line)
    try:
        if line.isprintable() and fingerprint(line):
            _load(line)
            return line
    except (ValueError, IndexError, UnsupportedAlgorithm, NotImplementedError):
        pass
    raise ValueError("Must be one whole OpenSSH public key, such as ssh-ed25519 AAAA… you@example.org")


def _load(line: str) -> object:
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    if not line.split()[0].endswith("-cert-v01@openssh.com"):
        return load_ssh_public_key(line.encode())
    # cryptography reads no certificate of a security key.
    import asyncssh

    return asyncssh.import_certificate(line.encode())


def fingerprint(line: str) -> str:
    digest = hashlib.sha256(base64.b64decode(line.split()[1], validate=True)).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


PublicKey = Annotated[str, StringConstraints(strip_whitespace=True, max_length=8192), AfterValidator(_check)]

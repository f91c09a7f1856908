"""Keys and certificates of every type, as ssh-keygen makes or at least accepts them."""

import base64
import subprocess

import pytest
from pydantic import TypeAdapter, ValidationError

from scheduler.actions.workloads.public_keys import PublicKey, fingerprint
from tests.parts import program

MADE = {
    "ed25519": ["-t", "ed25519"],
    "rsa": ["-t", "rsa", "-b", "2048"],
    **{f"ecdsa-{bits}": ["-t", "ecdsa", "-b", bits] for bits in ("256", "384", "521")},
}
# ssh-keygen needs hardware to make these. They are a plain key under another type, followed by an application.
SECURITY_KEYS = {"ed25519": b"sk-ssh-ed25519@openssh.com", "ecdsa-256": b"sk-ecdsa-sha2-nistp256@openssh.com"}
KEYS = [*MADE, *(f"sk-{name}" for name in SECURITY_KEYS)]
EVERY_TYPE = [*KEYS, *(f"{name}-cert" for name in KEYS)]
check = TypeAdapter(PublicKey).validate_python


def keygen(*arguments):
    return subprocess.run([program("ssh-keygen"), *arguments], check=True, capture_output=True, text=True).stdout


def sized(data):
    return len(data).to_bytes(4, "big") + data


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name, arguments in MADE.items():
        keygen(*arguments, "-N", "", "-C", "work laptop", "-f", folder / name)
    for name, key_type in SECURITY_KEYS.items():
        plain_type, encoded, *_ = (folder / f"{name}.pub").read_bytes().split()
        blob = sized(key_type) + base64.b64decode(encoded).removeprefix(sized(plain_type)) + sized(b"ssh:")
        (folder / f"sk-{name}.pub").write_bytes(key_type + b" " + base64.b64encode(blob) + b" token\n")
    keygen("-s", folder / "ed25519", "-I", "test", "-n", "root", *(folder / f"{name}.pub" for name in KEYS))
    return folder


@pytest.mark.parametrize("name", EVERY_TYPE)
def test_a_whole_key_passes_and_one_that_lost_its_end_does_not(folder, name):
    line = (folder / f"{name}.pub").read_text()
    assert check(line) == line.strip()
    key_type, encoded, *_ = line.split()
    for lost in (1, 4, 20, 40, len(encoded)):
        with pytest.raises(ValidationError, match="one whole OpenSSH public key"):
            check(f"{key_type} {encoded[:-lost]}")


@pytest.mark.parametrize("name", KEYS)
def test_the_fingerprint_is_the_one_that_ssh_keygen_prints(folder, name):
    path = folder / f"{name}.pub"
    assert fingerprint(path.read_text()) == keygen("-l", "-f", path).split()[1]


def test_a_key_under_another_type_s_name_is_refused(folder):
    with pytest.raises(ValidationError, match="one whole OpenSSH public key"):
        check((folder / "ed25519.pub").read_text().replace("ssh-ed25519", "ssh-rsa"))

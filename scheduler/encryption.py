"""Secrets that Moorage must be able to read again. The key is in neither the database nor a backup."""

import base64
import hashlib
from typing import TYPE_CHECKING

from django.conf import settings

from scheduler.errors import Conflict

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

WRONG_KEY = (
    "Its secrets were stored under another encryption key, as after a restore on a new machine. Give every Moorage "
    "process that key in MOORAGE_ENCRYPTION_KEY, or enter the secrets again."
)


def encrypt(text: str) -> str:
    return _cipher().encrypt(text.encode()).decode()


def decrypt(stored: str) -> str:
    from cryptography.fernet import InvalidToken

    try:
        return _cipher().decrypt(stored).decode()
    except InvalidToken:
        raise Conflict(WRONG_KEY, code="wrong_key") from None


def _cipher() -> "Fernet":
    from cryptography.fernet import Fernet  # Late, since it takes 8 MB and many installations store no secret.

    try:
        key = str(settings.ENCRYPTION_KEY)
    except OSError as error:
        message = f"Cannot keep an encryption key in the data folder ({error.strerror}). Set MOORAGE_ENCRYPTION_KEY."
        raise Conflict(message, code="no_key") from None
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest()))

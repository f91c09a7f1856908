import hashlib

import orjson
from django.core.files import File


def digest(value: object) -> str:
    """A short stand-in for a value, for a form to carry. An uploaded file counts by its content."""
    encoded = orjson.dumps(value, default=_as_text, option=orjson.OPT_SORT_KEYS | orjson.OPT_NON_STR_KEYS)
    return hashlib.blake2b(encoded, digest_size=12).hexdigest()


def _as_text(value: object) -> str:
    if not isinstance(value, File):
        return str(value)
    content = hashlib.blake2b()
    for chunk in value.chunks():
        content.update(chunk)
    value.seek(0)
    return content.hexdigest()

"""Where links in messages lead. A caller's Host header is never used, since it could lead a reset link elsewhere."""

import os

from django.conf import settings

# In the environment, so that the processes which the server starts have it too.
_LISTENING_AT = "_MOORAGE_LISTENING_AT"


def remember(url: str) -> None:
    os.environ[_LISTENING_AT] = url


def link(path: str) -> str:
    return (settings.PUBLIC_URL or os.environ.get(_LISTENING_AT, "")) + path

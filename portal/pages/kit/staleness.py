"""Refuses a form whose subject has changed since it was rendered. The form carries a digest of each thing it showed."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django import forms
from django.utils.html import strip_tags
from django.utils.text import Truncator, get_text_list

from portal.pages.kit import badges
from portal.pages.kit.access import PageRequest
from portal.pages.kit.digests import digest

CHANGED_MEANWHILE = (
    "This was changed by someone else while you were editing, so nothing was saved. Save again to replace their change."
)
ASKS_SOMETHING_ELSE = "This changed after the form was opened, so nothing was done. Read it again before you go on."
LONGEST_VALUE = 300
_WORDS, _VERSION = "-words", "-version"


class Shown:
    """What a form shows of stored things: its words, the fields that start from `initial`, and its own `version`."""

    def __init__(
        self, form: forms.Form, initial: Mapping[str, Any], words: list[str], version: tuple[object, str] | None
    ) -> None:
        self.form, self.version = form, version
        parts = {name: form.initial.get(name) for name in form.fields if name in initial}
        parts |= {_WORDS: words, _VERSION: version and version[0]}
        self.digests = {name: digest(value) for name, value in parts.items()}

    def __str__(self) -> str:
        return " ".join(f"{name}={each}" for name, each in self.digests.items())

    def refuse_if_not(self, sent: str) -> None:
        """Puts errors on the form, which say what is different from what was `sent` back."""
        earlier = dict(part.partition("=")[::2] for part in sent.split())
        changed = [name for name in earlier | self.digests if earlier.get(name) != self.digests.get(name)]
        edited = [name for name in changed if name in self.form.fields]
        closed = [name for name in changed if name in self.form.base_fields and name not in edited]
        if self.version and _VERSION in changed:
            self.form.add_error(None, self.version[1])
        elif closed:
            labels: list[Any] = [self.form.base_fields[name].label or name.replace("_", " ") for name in closed]
            these = get_text_list(labels, "and").lower()
            self.form.add_error(
                None, f"This changed while you were editing, and its {these} can no longer be set. Nothing was saved."
            )
        elif changed:
            self.form.add_error(None, CHANGED_MEANWHILE if edited else ASKS_SOMETHING_ELSE)
        for name in edited:
            stored = _as_words(self.form.fields[name].prepare_value(self.form.initial.get(name)))
            self.form.add_error(name, f"Changed meanwhile to: {Truncator(stored or 'nothing').chars(LONGEST_VALUE)}")


def _as_words(value: Any) -> str:
    if isinstance(value, list | tuple):
        return (", " if isinstance(value, list) else " ").join(map(_as_words, value))
    if isinstance(value, datetime | bool):
        return strip_tags(badges.text(value))
    return "" if value is None else str(value)


class Opened(Exception):
    """Ends a view that is being run only to learn what its form would show."""

    def __init__(self, shown: Shown) -> None:
        self.shown = shown


class Overtaken(Exception):
    """Another write changed what the form shows, after the view had read it and before this write began."""


def require_unchanged(request: PageRequest, shown: Shown) -> None:
    """Call it inside the write. It runs the view again as far as its form, which thus reads under the lock."""
    request.only_opening = True
    try:
        request.view()
    except Opened as opened:
        if opened.shown.digests == shown.digests:
            return
    finally:
        request.only_opening = False
    raise Overtaken

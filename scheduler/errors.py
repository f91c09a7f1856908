"""The ways in which Moorage refuses something. Each way in (REST, pages, commands) shows them in its own form."""

from collections.abc import Mapping, Sequence


class Refusal(Exception):
    """`message` is a full sentence for a person, `code` is stable for programs, `errors` holds messages by field."""

    status = 400
    code = "invalid"

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        field: str | None = None,
        errors: Mapping[str, Sequence[str]] | None = None,
        extra: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or type(self).code
        self.extra = dict(extra or {})
        """More members for the problem document."""
        self.errors = {name: list(messages) for name, messages in (errors or {}).items()}
        if field:
            self.errors[field] = [message]

    def within(self, place: str) -> "Refusal":
        """The same refusal, for one item of a larger input."""
        errors = {f"{place}.{name}": messages for name, messages in self.errors.items()} or {place: [self.message]}
        return type(self)(f"{place}: {self.message}", code=self.code, errors=errors)


class Invalid(Refusal):
    """Malformed, whatever the current state."""


class Forbidden(Refusal):
    status = 403
    code = "forbidden"


class NotFound(Refusal):
    status = 404
    code = "not_found"


class Conflict(Refusal):
    """Well formed, but refused by the current state."""

    status = 409
    code = "conflict"


class Stale(Refusal):
    status = 412
    code = "stale"


class TooLarge(Refusal):
    status = 413
    code = "too_large"


class Unavailable(Refusal):
    """Nothing is wrong with the call; the same one may work in a moment."""

    status = 503
    code = "unavailable"


class Gone(Refusal):
    status = 410
    code = "gone"


class HttpRefusal(Refusal):
    """For a status that only a wire protocol has."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        headers: Mapping[str, str] | None = None,
        fields: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.headers, self.fields = status, headers or {}, fields or {}

"""Resetting your own password by e-mail. The page only notes the wish, so its speed tells nothing of the account."""

from datetime import timedelta

from django.contrib.auth.tokens import default_token_generator
from django.db import transaction
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlsafe_base64_encode

from portal.accounts.models import User
from portal.http import own_address
from portal.notices import notices

BETWEEN_RESETS = timedelta(minutes=5)
MOST_ACCOUNTS = 10


def may_reset(user: User) -> bool:
    """An account with no password uses tokens or single sign-on, and must not gain one this way."""
    return user.is_active and bool(user.email) and user.has_usable_password()


def ask(name_or_address: str) -> None:
    found = User.objects.filter(Q(name=name_or_address) | Q(email__iexact=name_or_address))
    now = timezone.now()
    for user in filter(may_reset, found.exclude(inbox__reset_asked_at__gt=now - BETWEEN_RESETS)[:MOST_ACCOUNTS]):
        with transaction.atomic():
            inbox = notices.locked_inbox(user)
            inbox.reset_asked_at, inbox.reset_due, inbox.due_at = now, True, now
            inbox.save(update_fields=["reset_asked_at", "reset_due", "due_at"])


def letter(user: User) -> tuple[str, str]:
    keys = urlsafe_base64_encode(str(user.id).encode()), default_token_generator.make_token(user)
    return "Reset your password", (
        f"Someone asked to reset the password of the Moorage user {user.name}. This link works once, for an hour:\n\n"
        f"{own_address.link(reverse('password-reset-confirm', args=keys))}\n\n"
        "If that was not you, you need do nothing.\n"
    )

"""Reads MOORAGE_* environment variables for portal/settings.py, and refuses a bad one by name."""

import ipaddress
import json
import os
import re
from importlib.util import find_spec
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import environ
import os_resource_classes
from django.core.exceptions import ImproperlyConfigured

from scheduler import actors
from scheduler.quota_names import COUNTED_THINGS

ROLES_BY_POWER = (actors.TENANT, actors.OPERATOR, actors.SERVICE, actors.ADMIN)
PROJECT_ROLES_BY_POWER = (actors.READER, actors.MEMBER, actors.MANAGER)
_SEVERAL_HOSTS = re.compile(r"postgres(ql)?://([^/]*@)?[^/?@]*,[^/@]*([/?]|$)")


def text(name: str, default: str = "") -> str:
    return os.environ.get(f"MOORAGE_{name}", "").strip() or default


def whole_number(name: str, default: int, most: int = 10**9) -> int:
    value = text(name, str(default))
    if not (value.isdecimal() and len(value) < 12 and 0 < int(value) <= most):
        raise ImproperlyConfigured(f"MOORAGE_{name} must be a whole number from 1 to {most:,}, not '{value}'.")
    return int(value)


def seconds(name: str, default: int) -> int:
    return 0 if text(name) == "0" else whole_number(name, default)


def seconds_or_never(name: str, default: int) -> int | None:
    if text(name).lower() == "never":
        return None
    try:
        return seconds(name, default)
    except ImproperlyConfigured:
        raise ImproperlyConfigured(
            f"MOORAGE_{name} must be a number of seconds, or never, not '{text(name)}'."
        ) from None


def items(name: str, default: str = "") -> list[str]:
    return [item.strip() for item in text(name, default).split(",") if item.strip()]


def choice(name: str, default: str, *allowed: str) -> str:
    if (value := text(name, default).lower()) not in allowed:
        raise ImproperlyConfigured(f"MOORAGE_{name} must be one of {', '.join(allowed)}, not '{value}'.")
    return value


def url(name: str, *schemes: str, driver: str = "") -> str:
    """A refusal does not quote the value, which may hold a password."""
    if not (value := text(name)):
        return value
    try:
        parts = urlsplit(value)
        parts.port  # noqa: B018
    except ValueError:
        raise ImproperlyConfigured(f"MOORAGE_{name} is not a URL. Percent-encode any / ? # [ in a password.") from None
    if parts.scheme not in schemes or (parts.scheme.startswith("http") and not parts.hostname):
        raise ImproperlyConfigured(f"MOORAGE_{name} must start with {' or '.join(f'{each}://' for each in schemes)}.")
    if driver and parts.scheme != "sqlite" and not find_spec(driver):
        raise ImproperlyConfigured(f"MOORAGE_{name} needs the `production` extra: pip install '.[production]'.")
    return value


def database(name: str) -> dict[str, Any]:
    """Django's settings for the database. Of several hosts, the one that takes writes is chosen."""
    if _SEVERAL_HOSTS.match(text(name)) and find_spec("psycopg"):
        found = _read_by_libpq(name)
    else:
        given = url(name, "postgresql", "postgres", "sqlite", driver="psycopg")
        found = environ.Env.db_url_config(given or "sqlite://")
    if "," in found["HOST"] or "," in str(found.get("OPTIONS", {}).get("host")):
        found["OPTIONS"] = {"target_session_attrs": "read-write"} | found.get("OPTIONS", {})
    return found


def _read_by_libpq(name: str) -> dict[str, Any]:
    """Python's own parser refuses a list of hosts, and django-environ's mixes up their ports."""
    from psycopg import Error, conninfo

    try:
        given = conninfo.conninfo_to_dict(text(name))
    except Error:
        message = f"libpq cannot read MOORAGE_{name}. Check its options, and percent-encode any / ? @ % in a password."
        raise ImproperlyConfigured(message) from None
    keys = {"NAME": "dbname", "USER": "user", "PASSWORD": "password", "HOST": "host", "PORT": "port"}
    return {ours: given.pop(theirs, "") for ours, theirs in keys.items()} | {"ENGINE": "postgresql", "OPTIONS": given}


def redis_url(name: str) -> str:
    """Celery verifies no certificate unless the URL says so. Every client of Redis reads these two options."""
    value = url(name, "redis", "rediss", driver="channels_redis")
    parts = urlsplit(value)
    if parts.scheme != "rediss":
        return value
    given = dict(parse_qsl(parts.query))
    # Celery's docs spell it CERT_REQUIRED, which redis-py refuses.
    wanted = given.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if wanted not in ("required", "optional", "none"):
        raise ImproperlyConfigured(f"In MOORAGE_{name}, ssl_cert_reqs must be required, optional or none.")
    query = {"ssl_check_hostname": str(wanted != "none").lower()} | given | {"ssl_cert_reqs": wanted}
    return parts._replace(query=urlencode(query)).geturl()


def grants(name: str) -> dict[str, list[str]]:
    """Group → what it gives: a role such as `admin`, or a place in a project such as `member:shop`."""
    try:
        groups = json.loads(text(name, "{}"))
        found = {group: [given] if isinstance(given, str) else list(given) for group, given in groups.items()}
    except (ValueError, TypeError, AttributeError):
        example = '{"cloud-admins": "admin", "shop-team": ["member:shop"]}'
        raise ImproperlyConfigured(f"MOORAGE_{name} must be a JSON object such as {example}.") from None
    for grant in (grant for given in found.values() for grant in given):
        role, _, project = str(grant).partition(":")
        if grant not in ROLES_BY_POWER and not (project and role in PROJECT_ROLES_BY_POWER):
            known = ", ".join([*ROLES_BY_POWER, *(f"{each}:PROJECT" for each in PROJECT_ROLES_BY_POWER)])
            raise ImproperlyConfigured(f"MOORAGE_{name} gives '{grant}', which is not one of {known}.")
    return found


def limits(name: str) -> dict[str, int]:
    """Such as requests=50,VCPU=200."""
    found = {}
    for item in items(name):
        key, _, amount = (part.strip() for part in item.partition("="))
        is_known = (
            key in COUNTED_THINGS or key in os_resource_classes.STANDARDS or re.fullmatch("CUSTOM_[A-Z0-9_]+", key)
        )
        if not (is_known and re.fullmatch("[0-9]{1,15}", amount)):
            raise ImproperlyConfigured(f"MOORAGE_{name} takes limits such as requests=50,VCPU=200, not '{item}'.")
        found[key] = int(amount)
    return found


def networks(name: str) -> list[str]:
    try:
        return [str(ipaddress.ip_network(item, strict=False)) for item in items(name)]
    except ValueError as error:
        raise ImproperlyConfigured(f"MOORAGE_{name} takes ranges such as 10.0.0.0/8: {error}.") from None


def email(name: str) -> dict[str, Any]:
    """Django's EMAIL_ settings, or none."""
    given = url(name, *environ.Env.EMAIL_SCHEMES)
    return {key: value for key, value in environ.Env.email_url_config(given).items() if value} if given else {}

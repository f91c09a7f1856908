"""Small pieces of HTML. Table columns call them directly, and templates have them through `{% load kit %}`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import conditional_escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from portal.pages.kit.submissions import new_key

NOTHING = mark_safe('<span class="text-secondary">&ndash;</span>')
NEARLY_FULL_PERCENT = 90
COMMON_CLASSES = ("VCPU", "MEMORY_MB", "DISK_GB")

_TONES = {
    "green": "COVERED READY RUNNING UP ENABLED ACTIVE CONFIRMED AVAILABLE DONE WITHIN_SHARE ATTACHED APPROVED "
    "DELIVERED",
    "blue": "PLANNING APPLYING REQUESTED_NEW SCHEDULED_DEPLOY DEPLOYING MOVING PENDING CLEANING IN_USE LEASED "
    "DRAINING RETURNING ATTACHING GROWING",
    "amber": "INCOMPLETE WAITING DISABLED AWAITING_CONFIRM DEGRADED MAINTENANCE WITHHELD PAUSED CONFLICT ON_NO_HOST "
    "OVER_SHARE UNKNOWN PENDING_APPROVAL",
    "red": "HOT UNCOVERED BLOCKED ERROR DOWN HOST_DOWN FAILED CLEAN_FAILED OVER_CAPACITY EXPIRED REJECTED FAILING",
    "purple": "HANDED_OVER REQUESTED_DELETE HOLD DELETING DETACHING",
}
_FAILOVER_TONES = {
    "green": "RECOVERED ARRIVED PASSED",
    "blue": "FENCING FENCED RESTARTING PLACED",
    "amber": "LEFT QUARANTINED",
    "red": "HELD UNCONFIRMED STRANDED",
}
_TONE_OF_STATE = {
    name: colour for tones in (_FAILOVER_TONES, _TONES) for colour, names in tones.items() for name in names.split()
}
_STATE_LABELS = {"REQUESTED_NEW": "Queued", "SCHEDULED_DEPLOY": "Scheduled", "REQUESTED_DELETE": "Deleting"}
_STATE_LABELS |= {"PENDING_APPROVAL": "Awaits approval"}
_CLASS_LABELS = {"MEMORY_MB": "Memory", "DISK_GB": "Disk", "requests": "Requests", "volumes": "Volumes"}
_CLASS_LABELS |= {"NUMA_MEMORY_MB": "Node memory", "NUMA_THREAD": "Node VCPU"}
_CLASS_LABELS |= {"leases": "Leases", "leased_hosts": "Leased hosts", "lease_hours": "Hours per lease"}
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d| UTC)")
_ANY_ID = str(UUID(int=0))
_MB_PER_UNIT = {"MEMORY_MB": 1, "NUMA_MEMORY_MB": 1, "DISK_GB": 1024}


@dataclass(frozen=True)
class Button:
    label: str
    url: str
    icon: str = ""
    style: str = ""  # "btn-primary" or "destructive"
    dialog: bool = False  # the URL is a `form_view`, to be opened over this page
    key: str = ""
    at_once: bool = False  # the URL is a `form_view` that needs no input, and the click itself sends it


def url(name: str, /, *args: object, **query: object) -> str:
    # A list links to hundreds of rows, and Django resolves each route anew.
    if len(args) == 1 and isinstance(args[0], UUID):
        path = _reversed(name, _ANY_ID).replace(_ANY_ID, str(args[0]))
    else:
        path = _reversed(name, *map(str, args))
    return path + (f"?{urlencode(query, doseq=True)}" if query else "")


@lru_cache(1024)
def _reversed(name: str, *args: str) -> str:
    return reverse(name, args=args)


@cache
def icon(name: str) -> SafeString:
    sprite = static("vendor/tabler-icons/icons.svg")
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', sprite, name)


def button(button: Button) -> SafeString:
    key = format_html(' data-keys="{}"', button.key) if button.key else ""
    inside = (button.style, button.url, key, icon(button.icon) if button.icon else "", button.label)
    if button.at_once:
        sending = format_html(' hx-sync="this:drop" hx-vals="{}"', f'{{"submission": "{new_key()}"}}')
        return format_html(
            '<button type="button" class="btn {}" hx-post="{}" hx-target="#dialog"{}>{}{}</button>',
            *(*inside[:2], sending, *inside[3:]),
        )
    if button.dialog:
        return format_html(
            '<button type="button" class="btn {}" hx-get="{}" hx-target="#dialog"{}>{}{}</button>', *inside
        )
    return format_html('<a class="btn {}" href="{}"{}>{}{}</a>', *inside)


def link(name: object, noun: str, id: object = None) -> SafeString:
    """A link to an object's page. Without the id it goes by name, which must then be unique."""
    if name is None:
        return NOTHING
    return format_html('<a href="{}">{}</a>', url(noun, id) if id else url("open", noun, name=name), name)


def links(names: list[str], noun: str, most: int | None = None) -> SafeString:
    return labels([link(name, noun) for name in names[:most]] + names[len(names[:most]) :], most)


def text(value: object) -> SafeString:
    if isinstance(value, str) and value:
        return conditional_escape(value)
    if isinstance(value, datetime):
        return when(value)
    if isinstance(value, bool):
        return mark_safe("Yes" if value else "No")
    if isinstance(value, int):
        return mark_safe(number(value))
    if isinstance(value, Mapping | list):
        return labels(value)
    return NOTHING if value is None or value == "" else format_html("{}", value)


def number(value: float) -> str:
    return f"{value:,}"


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def when(moment: datetime | str | None) -> SafeString:
    """A time in the browser's zone, which it names."""
    if not moment:
        return NOTHING
    local = timezone.localtime(datetime.fromisoformat(moment) if isinstance(moment, str) else moment)
    return format_html('<time datetime="{}">{}</time>', local.isoformat("T", "seconds"), _said(local))


def _said(local: datetime, fraction: str = "") -> str:
    zone = local.tzname() or ""
    return f"{local:%F %T}{fraction} {'UTC' if zone.startswith(('+', '-')) else ''}{zone}"


def local_times(sentence: str) -> str:
    """Rewrites the API's times in a text as pages show them. Rounded, one could be a time that does not work."""

    def rewritten(found: re.Match[str]) -> str:
        try:
            return _said(timezone.localtime(datetime.fromisoformat(found[0].replace(" UTC", "Z"))), found[1] or "")
        except (ValueError, OverflowError):
            return found[0]

    return _TIME.sub(rewritten, sentence)


def tone(name: str) -> str:
    return _TONE_OF_STATE.get(name.upper(), "gray")


def state_label(name: str) -> str:
    return _STATE_LABELS.get(name, name.replace("_", " ").capitalize())


@lru_cache(256)
def state(name: str) -> SafeString:
    """The status of anything, as a coloured pill. Its tooltip is the name that the API uses."""
    return format_html('<span class="state tone-{}" title="{}">{}</span>', tone(name), name, state_label(name))


def request_state(request: Mapping[str, Any]) -> SafeString:
    return format_html("{} {}", state(request["status"]), state("host_down") if request["host_down"] else "")


def labels(items: Mapping[str, Any] | Iterable[object], most: int | None = None) -> SafeString:
    if isinstance(items, Mapping):
        items = [format_html("{}=<b>{}</b>", key, value) for key, value in items.items()]
    every = list(items)
    shown = every[:most] + ([f"+{len(every) - most:,}"] if most and len(every) > most else [])
    inside = format_html_join(" ", '<span class="label">{}</span>', ((each,) for each in shown))
    return format_html('<span class="labels">{}</span>', inside) if every else NOTHING


def class_label(resource_class: str) -> str:
    return _CLASS_LABELS.get(resource_class) or resource_class.removeprefix("CUSTOM_").replace("_", " ")


def _scale(resource_class: str, largest: float) -> tuple[float, str]:
    """The divisor and the unit that make amounts up to `largest` easy to read."""
    if resource_class not in _MB_PER_UNIT:
        return 1, ""
    megabytes = _MB_PER_UNIT[resource_class]
    power = sum(largest * megabytes >= step for step in (1024, 2 * 1024**2, 2 * 1024**3))
    return 1024**power / megabytes, " " + ("MB", "GB", "TB", "PB")[power]


def _short(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def amount(value: float, resource_class: str) -> str:
    divisor, unit = _scale(resource_class, value)
    return _short(value / divisor) + unit if value else "0"


def size(resources: Mapping[str, int]) -> SafeString:
    """Such as "4 VCPU · 8 GB RAM · 1 PGPU"."""
    nouns = {"MEMORY_MB": "RAM", "DISK_GB": "disk", "NUMA_MEMORY_MB": "node memory", "NUMA_THREAD": "node VCPU"}
    return text(" · ".join(f"{amount(resources[name], name)} {nouns.get(name, name)}" for name in in_order(resources)))


def brief(sentences: str | None) -> SafeString:
    """Cut to a few lines, for a list whose rows lead to the whole text."""
    return format_html('<div class="brief" title="{0}">{0}</div>', sentences) if sentences else text(sentences)


def in_order(classes: Iterable[str]) -> list[str]:
    first = ["requests", *COMMON_CLASSES]
    return sorted(
        classes, key=lambda name: (first.index(name) if name in first else len(first), name.startswith("CUSTOM_"), name)
    )


def _percent(percent: float) -> str:
    """Only what is empty reads 0%, and only what is full 100%."""
    if 0 < percent < 1:
        return "<1%"
    return ">99%" if 99 < percent < 100 else f"{percent:.0f}%"


def part(fraction: float | None) -> SafeString:
    return text(None if fraction is None else _percent(100 * fraction))


def duration(seconds: int) -> str:
    """Such as "1 h 30 min"."""
    counts = {"d": seconds // 86400, "h": seconds // 3600 % 24, "min": seconds // 60 % 60, "s": seconds % 60}
    return " ".join(f"{count:,} {unit}" for unit, count in counts.items() if count)


def usage(used: float, capacity: float | None, resource_class: str = "") -> SafeString:
    if not used and not capacity:
        return NOTHING
    capacity = capacity or 0
    divisor, unit = _scale(resource_class, max(used, capacity))
    percent = 100 * used / capacity if capacity else 100
    # In the capacity's unit a small use would round to nothing.
    shown = amount(used, resource_class) if used < divisor else _short(used / divisor)
    colour = "red" if used > capacity else "amber" if percent > NEARLY_FULL_PERCENT else "blue"
    return format_html(
        '<span class="usage tone-{}"><span class="usage-text"><span>{}</span> <span>{}</span></span>'
        '<span class="bar"><span style="width:{}%"></span></span></span>',
        colour,
        f"{shown} / {_short(capacity / divisor)}{unit}",
        _percent(percent) if capacity else "over",
        f"{min(percent, 100):.1f}",
    )


def usage_in(totals: Mapping[str, Any], resource_class: str) -> SafeString:
    """For a host, or anything else with `used` and `capacity` by class."""
    return usage(totals["used"].get(resource_class, 0), totals["capacity"].get(resource_class), resource_class)


def quota(project: Mapping[str, Any], name: str) -> SafeString:
    used, limit = project["used"].get(name, 0), project["quota"].get(name)
    if limit and name == "lease_hours":
        return text(f"At most {limit:,}")
    if limit:
        return usage(used, limit, name)
    rule = "no limit" if limit is None else "none allowed"
    return format_html(
        '<span class="number">{} <span class="text-secondary">({})</span></span>', amount(used, name), rule
    )

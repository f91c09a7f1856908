"""Gives templates the pieces of `portal.pages.kit.badges`, and the navigation."""

from typing import Any
from uuid import UUID

from django import template
from django.utils.safestring import SafeString

from portal.notices import notices
from portal.pages import navigation as entries
from portal.pages.accounting import audit
from portal.pages.kit import badges, members
from scheduler.files.table import shown
from scheduler.queries.planning import occupancy

register = template.Library()

for name in (
    "text",
    "number",
    "counted",
    "when",
    "local_times",
    "tone",
    "state",
    "request_state",
    "labels",
    "state_label",
    "class_label",
    "amount",
    "size",
    "part",
    "duration",
    "in_order",
    "usage_in",
    "quota",
):
    register.filter(name, getattr(badges, name))
for tag in (badges.icon, badges.link, badges.links, badges.usage):
    register.simple_tag(tag)


@register.simple_tag
def button(label: badges.Button | str, url_name: str = "", *args: object, **options: Any) -> SafeString:
    """`{% button "Delete" "host-delete" host.id icon="trash" dialog=True %}`, or a `Button` made in the view."""
    if isinstance(label, str):
        label = badges.Button(label, badges.url(url_name, *args), **options)
    return badges.button(label)


@register.simple_tag(takes_context=True)
def navigation(context: template.Context) -> dict[str, list[dict[str, Any]]]:
    return entries.sections(context["request"])


@register.simple_tag(takes_context=True)
def folds(context: template.Context, heading: str) -> bool:
    return entries.folds(context["request"], heading)


@register.simple_tag(takes_context=True)
def is_folded(context: template.Context, heading: str, links: list[dict[str, Any]]) -> bool:
    return entries.is_folded(context["request"], heading, links)


@register.inclusion_tag("notices/bell.html", takes_context=True)
def bell(context: template.Context) -> dict[str, int]:
    return notices.counts(context["request"].actor)


@register.inclusion_tag("accounting/audit_latest.html", takes_context=True)
def history(context: template.Context, object_id: UUID) -> dict[str, Any]:
    """An object's latest audit entries, for those who may read the log."""
    actor = context["request"].actor
    return {"entries": audit.latest(actor, object_id) if actor.oversees else [], "object_id": object_id}


@register.inclusion_tag("kit/funnel.html")
def funnel(explanation: dict[str, Any]) -> dict[str, Any]:
    """Widths are in percent: `width` of all hosts, and `kept` of those that reached the rule."""
    total, steps = explanation["hosts"], []
    for step in explanation["rules"]:
        reached = step["removed"] + step["remaining"]
        if step["removed"]:
            steps.append(
                {**step, "width": f"{100 * reached / total:.2f}", "kept": f"{100 * step['remaining'] / reached:.2f}"}
            )
    left = steps[-1]["remaining"] if steps else total
    return {"total": total, "steps": steps, "left": left, "left_width": f"{100 * left / max(total, 1):.2f}"}


register.filter("may_request", members)
register.filter("cell", shown)
register.filter("blocker_name", occupancy.called)

# In a template `.items` would find a user's key named "items" first.
register.filter("pairs", lambda mapping: mapping.items())
register.filter("get", lambda mapping, key: mapping.get(key))

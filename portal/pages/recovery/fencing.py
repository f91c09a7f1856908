"""A host's fencing method: its card on the host's page, and its forms."""

from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.urls import path

from portal.demo import power as demo_power
from portal.pages.kit import Done, PageForm, PageRequest, PairsField, admins, form_view, page, url
from portal.pages.kit.forms import Values
from scheduler.actions.accounting.ledger import Write
from scheduler.actions.recovery import fencing as actions
from scheduler.actors import Actor
from scheduler.errors import Invalid
from scheduler.inputs import parse
from scheduler.models import Provider
from scheduler.power import fence_agents, options
from scheduler.queries.fleet import hosts
from scheduler.queries.recovery import failovers, fencing

FAILOVERS_SHOWN = 3
_OWN_FIELDS = ("ip", "username")
_KNOWN = {
    "lanplus": "1 for IPMI 2.0, which most BMCs need",
    "ipport": "The port, if not the usual one",
    "plug": "The outlet of a PDU",
    "systems_uri": "For Redfish, as in /redfish/v1/Systems/1",
    "ssl_insecure": "1 accepts a certificate that cannot be verified",
    "cipher": "IPMI's cipher suite, such as 17",
}


def _secret(label: str) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    hint = "It is never shown again. If left empty, a stored one is kept."
    return forms.CharField(label=label, required=False, strip=False, widget=widget, help_text=hint)


class FencingForm(PageForm):
    side_by_side = ("agent", "ip", "username", "password")
    advanced = ("community", "snmp_priv_passwd")

    agent = forms.ChoiceField(label="Fence agent", help_text="Those of the fence-agents package that are installed.")
    ip = forms.CharField(label="Address of the BMC or PDU", required=False)
    username = forms.CharField(required=False)
    password = _secret("Password")
    options = PairsField(label="Other options", known=_KNOWN)
    community = _secret("SNMP community")
    snmp_priv_passwd = _secret("SNMP privacy password")

    def adapt(self, actor: Actor) -> None:
        self.offer("agent", [(name, name) for name in fence_agents.installed()])

    def clean(self) -> Values | None:
        """Here and not in the write, since it may start the agent."""
        typed = self.cleaned_data
        if not self.errors:
            given = typed["options"] | {name: typed[name] for name in (*_OWN_FIELDS, *options.SECRET) if typed[name]}
            try:
                self.checked = actions.check(parse(actions.FencingMethod, {"agent": typed["agent"], "options": given}))
            except Invalid as refusal:
                self.add_error("agent" if "agent" in refusal.errors else None, refusal.message)
        return typed

    def values(self) -> Values:
        return {"checked": self.checked}


def panel(actor: Actor, host: Provider) -> dict[str, Any]:
    method = fencing.of(host)
    latest = list(host.failovers.order_by("-sequence")[:FAILOVERS_SHOWN]) if method else []
    return {
        "method": method and fencing.describe(method),
        "failovers": failovers.describe(actor, latest),
        "simulated_power": demo_power.of(host.name) if method else None,
    }


@page(admins)
def edit(request: PageRequest, id: UUID) -> HttpResponse:
    host = hosts.find(request.actor, str(id))
    initial: dict[str, Any] = {"agent": "fence_ipmilan", "options": {"lanplus": "1"}}
    if method := fencing.of(host):
        others = {name: value for name, value in method.options.items() if name not in _OWN_FIELDS}
        initial = {"id": id, "agent": method.agent, "options": others}
        initial |= {name: method.options.get(name, "") for name in _OWN_FIELDS}

    def save(tx: Write, values: Values) -> Done:
        actions.set_method(tx, hosts.find(tx.actor, str(id)), values["checked"])
        return Done(f"Saved the fencing method of {host.name}. It is being tested.")

    title, back = f"Fencing of {host.name}", url("host", id)
    return form_view(request, FencingForm, title=title, initial=initial, save=save, back=back)


@page(admins)
def test(request: PageRequest, id: UUID) -> HttpResponse:
    name = hosts.find(request.actor, str(id)).name

    def save(tx: Write, values: Values) -> Done:
        actions.ask_for_test(tx, hosts.find(tx.actor, str(id)))
        return Done(f"The fencing method of {name} is being tested.", unchanged="It is being tested already.")

    title, question = f"Test the fencing of {name}?", "A worker reads the host's power. Nothing is switched."
    return form_view(request, title=title, question=question, submit="Test", save=save, back=url("host", id))


@page(admins)
def remove(request: PageRequest, id: UUID) -> HttpResponse:
    name = hosts.find(request.actor, str(id)).name

    def save(tx: Write, values: Values) -> Done:
        actions.remove(tx, hosts.find(tx.actor, str(id)))
        return Done(f"Removed the fencing method of {name}.")

    return form_view(
        request,
        title=f"Remove the fencing method of {name}?",
        question="If the host then fails, its guests stay down until an admin evacuates it.",
        submit="Remove",
        danger=True,
        save=save,
        back=url("host", id),
    )


@page(admins)
def switch_simulated_power(request: PageRequest, id: UUID, on: bool) -> HttpResponse:
    host = hosts.find(request.actor, str(id))
    demo_power.require_simulated(host)

    def save(tx: Write, values: Values) -> Done:
        demo_power.switch(tx, host, on=on)
        killed = f"Killed {host.name}. It shows as down in half a minute, and its failover then appears here."
        return Done(f"Turned {host.name} on.") if on else Done(killed, url("failovers"))

    return form_view(
        request,
        title=f"{'Turn on' if on else 'Kill'} the simulated host {host.name}?",
        question="Its agent starts again, and removes its copies of the guests that have left."
        if on
        else "Its agent falls silent. Moorage then fences it, and restarts its ha guests on other hosts.",
        submit="Turn on" if on else "Kill",
        danger=not on,
        save=save,
        back=url("host", id),
    )


routes = [
    path("hosts/<uuid:id>/fencing/", edit, name="host-fencing"),
    path("hosts/<uuid:id>/fencing/test/", test, name="host-fencing-test"),
    path("hosts/<uuid:id>/fencing/remove/", remove, name="host-fencing-remove"),
    path("hosts/<uuid:id>/kill/", switch_simulated_power, {"on": False}, name="host-kill"),
    path("hosts/<uuid:id>/revive/", switch_simulated_power, {"on": True}, name="host-revive"),
]

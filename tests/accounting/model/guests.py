"""Guests are rebuilt in place, and guests that Moorage did not make are adopted."""

from uuid import uuid4

from scheduler.agent.drivers.simulated import SimulatedGuest
from scheduler.models import Image
from tests.accounting.model.run import MANAGED, event


@event(2)
def rebuild(run):
    if request := run.some_request(host__name__in=MANAGED):
        if not Image.objects.exists():
            run.admin.post("images/", {"name": "fresh"})
        reply = run.attempt("POST", f"requests/{request.id}/rebuild/", {"image": "fresh"})
        run.note("a guest is rebuilt", reply.get("rebuilding"))


@event(1)
def a_guest_is_started_by_hand_and_adopted(run):
    name, guest, size = run.chance.choice(MANAGED), uuid4(), run.size(1)
    host, agent = run.admin.get(f"hosts/{name}/"), run.agents[name]
    has_room = all(host["used"][kind] + amount <= host["capacity"][kind] for kind, amount in size.items())
    if agent.alive and host["enabled"] and has_room:
        agent.stepped.driver.foreign.put(guest, SimulatedGuest(name=str(guest), resources=size, running=True))
        agent.steps()
        for project in (run.chance.choice(["admin", "shop"]), "admin"):
            reply = run.attempt("POST", f"hosts/{name}/unknown-guests/adopt/", {"project": project})
            run.note("a guest is adopted", reply.get("results"))

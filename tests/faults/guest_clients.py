"""The people of a round with agents: an owner of guests, and an admin who settles each review."""

import time
from datetime import UTC, datetime

from tests.faults.clients import Caller
from tests.faults.witness import Copy

MOST_GUESTS = 10
HANDS_OFF = "watched-"
"""Starts the name of a guest that the owner leaves to the round."""
PAUSE_SECONDS = 0.15
LIFETIME_SECONDS = 30 * 86400
# A restore may have lost the object, and the state of a guest or its host may forbid the step.
ANSWERS = (200, 201, 202, 404, 409)


def as_text(moment):
    return datetime.fromtimestamp(moment, UTC).isoformat()


class Owner(Caller):
    """It works from the server's list, as a person would. The witness hears of each delete before it is sent."""

    def __init__(self, cluster, record, seed, witness):
        super().__init__(cluster, record, seed)
        self.witness = witness

    def run(self, over):
        while not over.wait(PAUSE_SECONDS):
            listed = [each for each in self.all("requests/") if not each["name"].startswith(HANDS_OFF)]
            if self.random.random() >= len(listed) / MOST_GUESTS:
                self.create()
            else:
                self.change(self.random.choice(listed))

    def send(self, kind, method, path, body=None, expect=ANSWERS):
        if (reply := self.call(method, path, body, expect)).is_success:
            self.done(kind)
        return reply

    def create(self):
        body = {"name": f"vm-{self.new_id()[:8]}", "project": "north", "resources": {"VCPU": self.random.randint(1, 3)}}
        body["ha"] = self.random.random() < 0.5
        if self.random.random() < 0.5:
            body["expires_at"] = as_text(time.time() + LIFETIME_SECONDS)
        # While the server's clock is months ahead, that time is in its past.
        self.send("create", "POST", "requests/", body, (*ANSWERS, 400))

    def change(self, request):
        path, chance = f"requests/{request['id']}/", self.random.random()
        if request["move"]:
            step = self.random.choice(["confirm", "revert"])
            self.send(step, "POST", f"moves/{request['move']}/{step}/", {})
        elif chance < 0.3 or request["status"] == "ERROR":
            # Deleting a request whose guest is said to be gone is no order to delete a guest.
            if request["status"] != "ERROR":
                self.witness.order_deletion(request["id"])
            self.send("delete", "DELETE", path)
        elif chance < 0.7:
            self.send("move", "POST", f"{path}move/", {"auto_confirm": self.random.random() < 0.6})
        elif chance < 0.85:
            size = {"VCPU": request["resources"]["VCPU"] % 3 + 1}
            self.send("resize", "POST", f"{path}move/", {"resources": size, "auto_confirm": True})
        else:
            action = "start" if request["status"] == "STOPPED" else self.random.choice(["stop", "reboot"])
            self.send("power", "POST", f"{path}power/", {"action": action})


class Reviewer(Caller):
    """It goes by the review's page, and knows besides which hosts it evacuated and which expiry times were extended."""

    def __init__(self, cluster, record, seed, witness):
        super().__init__(cluster, record, seed)
        self.witness, self.extended = witness, set()

    def is_settled(self):
        """Takes the next steps."""
        review = self.call("GET", "review/").json()
        for order in review["held"]:
            if order["id"] in self.extended and order["kind"] in ("expiry", "delete"):
                self._send("dropped order", "POST", f"review/orders/{order['kind']}/{order['id']}/drop/")
        if review["unheard_hosts"]:
            return False
        for guest in review["unknown_guests"]:
            self._settle_guest(guest)
        if review["open"] and not review["unknown_guests"]:
            self._send("review", "POST", "review/finish/", {"id": review["id"]})
        return not (review["open"] or review["unknown_guests"])

    def _settle_guest(self, guest):
        path = f"hosts/{guest['host']}/unknown-guests/{guest['id']}/"
        is_left_over = self.witness.copies.get((guest["id"], guest["host"]), Copy()).given_up
        if guest["removing"] or guest["state"] is None:
            return
        if (guest["state"] == "incomplete" or is_left_over) and guest["request_host"] != guest["host"]:
            self._send("removed copy", "DELETE", path)
        else:
            self._send("adoption", "POST", f"{path}adopt/", {"name": f"vm-{guest['id'][:13]}"})

    def _send(self, kind, method, path, body=None):
        if self.call(method, path, body or {}, ANSWERS).is_success:
            self.record.settled.append(kind)

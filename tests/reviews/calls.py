from datetime import timedelta

from django.utils import timezone


def later(seconds):
    return (timezone.now() + timedelta(seconds=seconds)).isoformat()


def held(admin):
    return [(order["kind"], order["name"]) for order in admin.get("review/")["held"]]


def unknown(admin):
    return [(guest["host"], guest["name"]) for guest in admin.get("review/")["unknown_guests"]]


def finish(admin, expect=200, **body):
    return admin.post("review/finish/", body, expect)


def decide(admin, kind, row, step, expect=200):
    return admin.post(f"review/orders/{kind}/{row['id']}/{step}/", expect=expect)


def adopt(admin, host, guest, expect=201, **body):
    return admin.post(f"hosts/{host}/unknown-guests/{guest['id']}/adopt/", body, expect)


def migrate(fleet, request, **body):
    fleet.admin.post(f"requests/{request['id']}/move/", {"auto_confirm": True, **body})
    fleet.settle()

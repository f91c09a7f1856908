"""Every route and socket, as every role. table.py says who may use each, and a route that it lacks fails."""

import json
import re
from contextlib import contextmanager
from functools import partial
from html import unescape
from urllib.parse import urlsplit

import httpx
import pytest
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from portal.live import routing
from portal.placement.routes import ROUTES
from scheduler.actions.accounting import ledger, reviews
from scheduler.actors import SCHEDULER
from scheduler.models import AuditEntry
from scheduler.queries.accounting import snapshots
from tests.access import table
from tests.access.world import PASSWORD, USERS, World, build
from tests.clients import Api
from tests.pages.visitor import Visitor, _Controls

# 400 is how a reference to something hidden is refused. 409 is how an agent hears that a request is not its own.
REFUSALS = {400, 401, 403, 404}
NOT_SERVED = 501
ANY_ID = "00000000-0000-4000-8000-000000000000"


def _url(path):
    return path if path.startswith("/") else f"/api/v1/{path}"


def _routes(patterns, namespace=""):
    for each in patterns:
        if isinstance(each, URLResolver):
            yield from _routes(each.url_patterns, f"{each.namespace}:" if each.namespace else namespace)
            continue
        view = each.callback
        rest_class = getattr(view, "cls", None)
        methods = getattr(view, "actions", None) or [
            method for method in ("get", "post", "put", "patch", "delete") if hasattr(rest_class, method)
        ]
        yield from ((method.upper(), f"{namespace}{each.name}") for method in methods or ["get"] if method != "head")


def test_the_table_knows_every_route_and_socket():
    lines = [*(line.split() for line in table.REST), *(("GET", path) for path in table.PAGES)]
    paths = ((method, urlsplit(_url(re.sub(r"\{\w+\}", ANY_ID, path))).path) for method, path in lines)
    known = {(method, resolve(path).view_name) for method, path in paths}
    served = {route for route in _routes(get_resolver().url_patterns) if route[1] not in table.ELSEWHERE}
    assert served == known, f"Add a line to tests/access/table.py for each of {sorted(served - known)}"
    assert {str(route.pattern) for route in routing.routes} == {*table.SOCKETS, *table.CONSOLE_SOCKETS}


@pytest.fixture
def world(admin, schedule):
    admin.patch("users/admin/", {"password": PASSWORD})
    world = build(admin, schedule)
    with ledger.write(SCHEDULER) as tx:
        reviews.open_review(tx, "clock", "The clock jumped.")
    return world


class Trial:
    """Makes calls that are each undone, and gathers what was wrong with them."""

    def __init__(self, world):
        self.world, self.faults = world, []
        self.revision, self.audited = snapshots.head().revision, AuditEntry.objects.latest("id").id

    def call(self, role, label, send, *, allowed, sent=""):
        """`allowed` may be None, where either is fine as long as nothing leaks and nobody else's object changes."""
        with transaction.atomic():
            response = send()
            changed = snapshots.head().revision != self.revision
            touched = AuditEntry.objects.filter(id__gt=self.audited).values_list("object_id", flat=True)
            foreign = [name for id in touched if not self._may_change(role, name := self.world.names.get(str(id), ""))]
            transaction.set_rollback(True)
        status, text = response.status_code, response.content.decode(errors="replace")
        to_login = status == 302 and response.url.startswith("/login/")
        refused = status in REFUSALS or to_login or (status == 409 and role == "agent")
        for is_wrong, what in [
            (status >= 500 and status != NOT_SERVED, "failed"),
            (allowed and refused, f"was refused: {text[-200:] if text.startswith('{') else ''}"),
            (allowed is False and not refused, "was let in"),
            (refused and changed, "was refused, yet changed the ledger"),
            (foreign, f"changed {foreign}"),
            (leaks := self.world.leaks(role, f"{text} {response.headers}", label + sent), f"was told {leaks}"),
        ]:
            if is_wrong:
                self.faults.append(f"{label} as {role} ({status}) {what}")
        return response

    def _may_change(self, role, name):
        own = {"admin": "", "service": "zz", "agent": "zzfleet-3", "member": "zzshop", "outsider": "zzother"}
        own["manager"] = own["member"]
        return not name or name.startswith(own.get(role, USERS.get(role, {}).get("name", "nothing")))


def test_rest_as_every_role(world):
    trial = Trial(world)
    for line, row in table.REST.items():
        who, body = row if isinstance(row, tuple) else (row, None)
        method, path = line.format(**world.ids).split()
        for role in sorted(table.ANYONE):
            api = Api.in_process(world.tokens.get(role, "no-such-token"))
            send = partial(api.call, method, path, body)
            trial.call(role, line, send, allowed=role in who, sent=path + json.dumps(body))
    assert trial.faults == [], "\n".join(trial.faults)


def _submissions(html):
    """The page's form as it stands, and each of its bulk actions on every row."""
    bulk = [unescape(label) for label in re.findall(r'name="bulk" value="([^"]+)"', html)]
    return [{"bulk": label, "everything": "on", "confirmed": "yes"} for label in bulk] or [_Controls(html).values]


def test_pages_as_every_role(world):
    clients = {role: Visitor(user["name"]).client for role, user in USERS.items()}
    # A token opens no page, so its holder is as anonymous as anyone.
    clients |= {
        "admin": Visitor("admin").client,
        "anonymous": Client(headers={"Authorization": f"Bearer {world.tokens['admin']}"}),
    }
    trial = Trial(world)
    for line, who in table.PAGES.items():
        url = line.format(**world.ids)
        html = clients["admin"].get(url).text
        for role, client in clients.items():
            trial.call(role, f"GET {line}", partial(client.get, url), allowed=role in who, sent=url)
            if "export=json" in html and role in who:
                export = partial(client.get, url, {"export": "json"})
                trial.call(role, f"export {line}", export, allowed=True, sent=url)
            for values in _submissions(html) if role != "admin" else ():
                post = partial(client.post, url, values)
                allowed = None if role in who else False
                trial.call(role, f"POST {line} {values.get('bulk', '')}", post, allowed=allowed, sent=f"{url} {values}")
    assert trial.faults == [], "\n".join(trial.faults)


def test_placement_as_every_role(world):
    wrong = []
    for route, handlers in ROUTES.items():
        url = "/placement/" + route.format(provider=ANY_ID, consumer=ANY_ID, name="CUSTOM_NONE")
        for method, role in ((method, role) for method in handlers for role in sorted(table.ANYONE)):
            headers = {"X-Auth-Token": world.tokens.get(role, ""), "OpenStack-API-Version": "placement latest"}
            status = Client().generic(method, url, "{}", "application/json", headers=headers).status_code
            if (status not in (401, 403)) != (role in table.PLACEMENT.get(method, table.PLACEMENT["other methods"])):
                wrong.append(f"{method} {route} as {role}: {status}")
    assert wrong == []


def test_a_browser_session_needs_the_csrf_token_for_pages_and_rest(admin):
    client = Client(enforce_csrf_checks=True)
    client.cookies = Visitor("admin").client.cookies
    assert client.get("/api/v1/hosts/").status_code == 200
    assert client.post("/api/v1/hosts/", {"name": "a"}, "application/json").status_code == 403
    assert client.post("/api/v1/import/hosts/", "name\na\n", "text/plain").status_code == 403
    assert client.post("/hosts/new/", {"name": "a"}).status_code == 403
    assert admin.all("hosts/") == []


def test_the_leak_check_sees_names_ids_and_figures():
    world = World(names={ANY_ID: "zzfleet-1"})
    assert world.leaks("member", f"On zzfleet-1 ({ANY_ID}), 731,168 free; zzshop") == [ANY_ID, "731,168", "zzfleet-1"]


@contextmanager
def _socket(server, path, headers, **options):
    """None if the handshake is refused."""
    url = f"ws://127.0.0.1:{server.port}/{path}?after=0"
    try:
        with connect(url, additional_headers=headers, proxy=None, **options) as socket:
            yield socket
    except InvalidStatus:
        yield None


def _cookie(server, user):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=60) as browser:
        form = {
            "username": user,
            "password": PASSWORD,
            "csrfmiddlewaretoken": browser.get("/login/").cookies["csrftoken"],
        }
        return {"Cookie": f"sessionid={browser.post('/login/', data=form).cookies['sessionid']}"}


def test_sockets_as_every_role_and_after_a_logout(embedded):
    embedded.serve()
    embedded.api.token = embedded.token
    world = build(embedded.api)
    # The last event that each role can see marks the end of its replay.
    embedded.api.patch("hosts/zzfleet-3/", {"opted_in": True})
    embedded.api.patch("flavors/small/", {"name": "last"})
    cookie = _cookie(embedded, USERS["member"]["name"])
    callers = [(role, {"Authorization": f"Bearer {token}"}) for role, token in world.tokens.items()]
    for path, who in table.SOCKETS.items():
        for role, headers in [*callers, ("member", cookie), ("anonymous", {})]:
            with _socket(embedded, path, headers) as socket:
                assert (socket is not None) == (role in who), (path, role)
                if socket:
                    last = embedded.client(world.tokens[role]).all("events/")[-1]["revision"]
                    heard = [socket.recv(30)]
                    while json.loads(heard[-1])["revision"] < last:
                        heard.append(socket.recv(30))
                    assert world.leaks(role, " ".join(heard)) == [], (path, role)
        with _socket(embedded, path, cookie, origin="https://elsewhere.example") as socket:
            assert socket is None
    for route, who in table.CONSOLE_SOCKETS.items():
        path = re.sub("<.*>", world.ids["request"], route)
        for role, headers in [*callers, ("member", cookie), ("anonymous", {})]:
            with _socket(embedded, path, headers) as socket:
                assert (socket is not None) == (role in who), (path, role)
                assert not socket or world.leaks(role, socket.recv(30)) == [], (path, role)
    with _socket(embedded, "ws/events/", cookie) as socket, pytest.raises(ConnectionClosedError, match="4401"):
        csrf = {"Cookie": f"{cookie['Cookie']}; csrftoken={'c' * 32}", "X-CSRFToken": "c" * 32}
        assert httpx.post(f"{embedded.url}/logout/", headers=csrf, trust_env=False, timeout=60).status_code == 302
        while True:
            socket.recv(30)

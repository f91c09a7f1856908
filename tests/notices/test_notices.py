import re

import pytest
from django.test import Client

from portal.notices import collector
from portal.notices.models import Inbox
from scheduler import tasks
from scheduler.actions.fleet import heartbeats
from scheduler.models import Provider
from tests.leases.clock import at
from tests.notices import servers

pytestmark = pytest.mark.both_databases
PASSWORD = "a-password-for-tests"


def titles(api):
    return sorted(notice["title"] for notice in api.all("notices/"))


def test_an_owner_hears_of_a_wait_a_failure_and_an_expiry_and_of_no_host(admin, tenant, account, place, carry, go_to):
    colleague = account("colleague", projects={"shop": "member"})
    admin.host("secret-host", 4)
    place("at-once", 2, by=tenant, expires_at=at(12))
    place("waited", 4, by=tenant)
    place("refused", 99, by=tenant, wait=False)
    admin.host("secret-too", 4)
    go_to(10)
    tasks.keep_time()
    carry()
    expiring, failed, placed = titles(tenant)
    assert expiring == "at-once in shop will be deleted at 2031-03-03 12:00:00 UTC, unless you extend it."
    assert (failed[:23], placed) == ("refused in shop failed.", "waited in shop was placed after its wait.")
    assert failed.endswith(tenant.get("requests/refused/")["reason"])
    assert titles(colleague) == titles(admin) == []
    carry()
    assert [notice["count"] for notice in tenant.all("notices/")] == [1, 1, 1]


def test_an_owner_hears_that_a_lease_is_about_to_end(admin, tenant, book, carry, go_to):
    admin.host("a", 4)
    book("course", 10, 12, by=tenant)
    go_to(10)
    carry()
    assert titles(tenant) == []
    go_to(11.99)
    carry()
    assert titles(tenant) == [
        "The lease course in shop ends at 2031-03-03 12:00:00 UTC, and its requests are then deleted."
    ]


def test_a_manager_hears_in_place_of_an_owner_who_has_left(admin, tenant, account, schedule, carry):
    boss = account("boss", projects={"shop": "manager"})
    tenant.request("r", wait=False)
    boss.delete("projects/shop/members/tenant/")
    schedule()
    carry()
    assert (titles(tenant), [each[:17] for each in titles(boss)]) == ([], ["r in shop failed."])


def test_approvals_reach_those_who_can_decide_and_then_those_who_asked(admin, tenant, account, carry):
    boss = account("boss", projects={"shop": "manager"})
    admin.patch("projects/shop/", {"approval_above": {"VCPU": 1}})
    tenant.request("theirs", 2)
    boss.request("own", 2)
    carry()
    assert titles(boss) == ["The request theirs in shop awaits your approval."]
    assert titles(admin) == ["The request own in shop awaits your approval."]
    boss.post("requests/theirs/reject/", {"reason": "No."}, 200)
    carry()
    assert titles(tenant) == ["The request theirs in shop was rejected by boss. No."]


def test_a_warning_of_preemption_is_sent_without_waiting_for_more(admin, tenant, place, carry, letters):
    admin.patch("users/tenant/", {"email": "t@example.org"})
    admin.host("a", 4)
    place("cheap", 4, by=tenant, preemptible=True)
    admin.report("cheap", "RUNNING")
    place("urgent", 4, priority=10)
    carry()
    assert [each["Subject"] for each in letters] == [
        "[Moorage] cheap in shop will be preempted at 2031-03-03 08:02:00 UTC."
    ]


def test_a_dead_rack_gives_one_message(admin, tenant, book, carry, letters, monkeypatch):
    admin.patch("users/admin/", {"email": "ops@example.org"})
    admin.post("import/hosts/", [{"name": f"h{n:03}", "vcpus": 1} for n in range(500)], 200)
    book("course", 10, 12, 1, by=tenant, count=2)
    Provider.objects.update(state="up")
    for part in ("h0", "h"):
        monkeypatch.setattr(
            heartbeats, "_due", lambda part=part: Provider.objects.filter(state="up", name__startswith=part)
        )
        heartbeats.update_states()
        carry(15)
    assert letters == []
    carry(6)
    carry(600)
    [letter] = letters
    assert "500 hosts are down" in titles(admin) and len(titles(admin)) == 2
    for words in ("500 hosts are down", "- and 490 more", "The lease course in shop is degraded"):
        assert words in letter.get_content()
    assert not re.search(r"h\d{3}", str(tenant.all("notices/"))) and titles(tenant)


def test_a_stalled_scheduler_is_told_once_each_time(admin, carry, clock, schedule):
    for times in (1, 2):
        admin.request(f"r{times}")
        carry(60)
        for _ in range(2):
            collector.watch_scheduler()
        assert sum(notice["count"] for notice in admin.all("notices/?topic=stalled")) == times
        schedule()
        collector.watch_scheduler()


def test_each_user_chooses_and_the_bell_shows_what_is_unread(admin, tenant, place, carry, as_tenant, letters):
    tenant.patch("notices/choices/", {"email": "t@example.org", "muted": {"email": ["failed"]}})
    place("one", by=tenant, wait=False)
    carry(21)
    assert (letters, "Notices: 1 unread" in as_tenant.get("/").html) == ([], True)
    assert "New one in shop failed" in as_tenant.get("/notices/").text
    assert "Notices: 0 unread" in as_tenant.get("/notices/bell/").html
    as_tenant.get("/notices/choices/").submit(bell_topics=["placed"], email_topics=["failed"], chat_topics=[])
    place("two", by=tenant, wait=False)
    carry(21)
    assert ([each["To"] for each in letters], len(titles(tenant))) == (["t@example.org"], 1)


def test_mail_that_fails_is_sent_once_the_server_is_back(admin, carry, mail_port):
    admin.patch("notices/choices/", {"email": "ops@example.org"})
    admin.post("notices/test/", None, 204)
    admin.post("notices/test/", None, 409)
    carry()
    assert "could not be reached" in admin.get("notices/choices/")["errors"]["email"]
    with servers.mail_server(mail_port) as letters:
        carry(5)
        assert letters == []
        carry(6)
        carry(3600)
    assert (len(letters), admin.get("notices/choices/")["errors"]) == (1, {})


def test_chat_goes_through_apprise_and_no_redirect_or_name_leads_it_inside(
    admin, tenant, place, carry, receiver, settings
):
    tenant.patch("notices/choices/", {"chat_url": f"json://127.0.0.1:{receiver.port}/secret-path"})
    assert "secret-path" not in f"{tenant.get('notices/choices/')} {admin.all('audit/')} {Inbox.objects.values()}"
    place("@everyone", by=tenant, wait=False)
    carry(21)
    assert receiver.bodies[0]["title"].startswith("@\N{ZERO WIDTH SPACE}everyone in shop failed.")
    with servers.receiver("127.0.0.2") as inside:
        receiver.answers.append((307, f"http://127.0.0.2:{inside.port}/"))
        tenant.post("notices/test/", None, 204)
        carry()
    assert (len(receiver.posts), inside.posts) == (2, [])
    tenant.patch("notices/choices/", {"chat_url": f"json://localhost:{receiver.port}/"})
    settings.WEBHOOK_ALLOWED_NETWORKS = []
    carry(60)
    assert "private, loopback" in tenant.get("notices/choices/")["errors"]["chat"] and len(receiver.posts) == 2


@pytest.mark.parametrize(
    "url",
    [
        "syslog://",
        "https://example.org/hook",
        "json://127.0.0.1/",
        "workflows://example.org/a/b?template=/etc/hostname",
        "workflows://example.org/a/b#x?to=a;template=/etc/hostname",
        "slack://token/a,json://example.org",
    ],
)
def test_a_chat_url_that_could_reach_the_server_itself_is_refused(tenant, url):
    assert "chat_url" in tenant.patch("notices/choices/", {"chat_url": url}, 400)["errors"]


def test_a_token_alone_cannot_change_where_a_reset_goes(admin, tenant):
    admin.patch("users/tenant/", {"password": PASSWORD})
    for more in ({}, {"password": "wrong"}):
        tenant.patch("notices/choices/", {"email": "thief@example.org", **more}, 400)
    tenant.patch("notices/choices/", {"email": "t@example.org\nBcc: b@example.org", "password": PASSWORD}, 400)
    assert (
        tenant.patch("notices/choices/", {"email": "t@example.org", "password": PASSWORD})["email"] == "t@example.org"
    )


def test_people_reset_their_own_password_once_for_each_link(admin, tenant, account, carry, letters, settings):
    settings.PUBLIC_URL = "http://testserver"
    admin.patch("users/tenant/", {"password": PASSWORD, "email": "t@example.org"})
    account("robot", email="robot@example.org")
    browser = Client()
    assert "Forgot your password?" in browser.get("/login/").text
    typed = ("T@example.org", "tenant", "robot", "nobody")
    assert len({browser.post("/reset/", {"account": each}).url for each in typed}) == 1
    carry()
    [letter] = letters
    link = re.search(r"http://testserver\S+", letter.get_content())[0]
    form = browser.get(link).url
    assert "too common" in browser.post(form, dict.fromkeys(["new_password1", "new_password2"], "password")).text
    browser.post(form, dict.fromkeys(["new_password1", "new_password2"], "quite-another-one"))
    assert "has been used" in Client().get(link, follow=True).text
    assert browser.post("/login/", {"username": "tenant", "password": "quite-another-one"}).status_code == 302


def test_without_mail_no_reset_is_offered(db):
    assert ("Forgot" in Client().get("/login/").text, Client().get("/reset/").status_code) == (False, 404)

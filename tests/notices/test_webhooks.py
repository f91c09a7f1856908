import asyncio
import ssl

import pytest
from standardwebhooks import Webhook as Verifier
from standardwebhooks import WebhookVerificationError

from portal.notices import addresses, deliveries, receivers
from portal.notices.models import Webhook
from scheduler.actions.accounting import ledger, restores
from scheduler.actors import SCHEDULER
from tests.certificates import Certificate
from tests.notices import servers

pytestmark = pytest.mark.both_databases


def hook(api, url, expect=201, **fields):
    return api.post("webhooks/", {"name": "h", "url": url, "prefix": "request/", **fields}, expect)


def names(receiver):
    return [body["data"].get("name", body["type"]) for body in receiver.bodies]


def test_a_tenants_hook_gets_what_the_tenant_reads_signed_and_in_order(admin, tenant, place, receiver, carry):
    admin.host("secret-host")
    made = hook(admin, receiver.url, project="shop", prefix="")
    place("theirs", by=tenant)
    place("not-theirs")
    carry()
    verified = [Verifier(made["secret"]).verify(body, headers) for _, headers, body in receiver.posts]
    assert verified == tenant.all(f"events/?after={made['after']}") and len(verified) == 2
    assert "secret-host" not in str(verified)
    assert made["secret"] not in f"{admin.all('webhooks/')} {admin.all('audit/')} {Webhook.objects.values()}"
    tenant.post("webhooks/h/rotate/", None, 200)
    carry()
    with pytest.raises(WebhookVerificationError):
        Verifier(made["secret"]).verify(receiver.posts[-1][2], receiver.posts[-1][1])


def test_an_admins_hook_with_no_project_gets_events_whole(admin, place, receiver, carry):
    hook(admin, receiver.url)
    admin.host("a")
    place("r")
    carry()
    assert [body["data"]["host"] for body in receiver.bodies] == [None, "a"]


def test_a_failure_backs_off_holds_the_rest_and_is_logged(tenant, receiver, carry):
    hook(tenant, receiver.url)
    for name in "abc":
        tenant.request(name)
    receiver.answers += [(200,), (500,), (503,)]
    for seconds, sent in ((0, "ab"), (1.5, "ab"), (1, "abb"), (3.5, "abb"), (1, "abbbc"), (60, "abbbc")):
        carry(seconds)
        assert names(receiver) == list(sent)
    assert len({headers["webhook-id"] for _, headers, _ in receiver.posts}) == 3
    log = [(each["attempt"], each["status_code"]) for each in reversed(tenant.all("webhooks/h/deliveries/"))]
    assert log == [(1, 200), (1, 500), (2, 503), (3, 200), (1, 200)]
    assert (tenant.get("webhooks/h/")["failures"], tenant.get("webhooks/h/")["error"]) == (0, None)


def test_a_replay_is_not_undone_by_a_round_under_way(tenant, receiver, carry):
    start = hook(tenant, receiver.url)["after"]
    tenant.request("a")
    carry()
    tenant.request("b")
    [round] = deliveries.take_due(10)
    assert deliveries.take_due(10) == []
    tenant.post("webhooks/h/replay/", {"after": start}, 200)
    asyncio.run(deliveries.send(round))
    deliveries.finish(round)
    carry()
    assert names(receiver) == list("abab")
    tenant.post("webhooks/h/replay/", {"after": 10**12}, 400)


def test_the_round_of_a_process_that_died_is_taken_over(tenant, receiver, carry):
    hook(tenant, receiver.url)
    tenant.request("a")
    asyncio.run(deliveries.send(*deliveries.take_due(10)))
    carry(deliveries.BUSY_FOR.seconds + 1)
    assert names(receiver) == ["a", "a"]


def test_events_wait_while_it_is_off_or_its_owner_has_left(admin, tenant, account, receiver, carry):
    colleague = account("colleague", projects={"shop": "member"})
    hook(tenant, receiver.url, enabled=False)
    colleague.request("a")
    carry()
    tenant.patch("webhooks/h/", {"enabled": True})
    admin.delete("projects/shop/members/tenant/")
    carry()
    assert (receiver.posts, colleague.get("webhooks/h/")["error"]) == ([], deliveries.OWNER_GONE)
    colleague.patch("webhooks/h/", {})
    carry()
    assert names(receiver) == ["a"]


def test_a_receiver_is_told_of_a_gap_after_a_restore(tenant, receiver, carry):
    start = hook(tenant, receiver.url)["after"]
    with ledger.write(SCHEDULER) as tx:
        restores.note_rollback(tx, "a test says so")
    tenant.request("after")
    for _ in range(2):
        carry()
    assert names(receiver) == ["relist", "after"]
    tenant.post("webhooks/h/replay/", {"after": start}, 410)


def test_neither_a_redirect_nor_a_changed_dns_answer_leads_inside(tenant, receiver, carry, monkeypatch):
    answers = [["127.0.0.2", "127.0.0.1"], ["127.0.0.2"]]

    async def resolve(host):
        return answers.pop(0)

    monkeypatch.setattr(receivers, "resolve", resolve)
    with servers.receiver("127.0.0.2") as inside:
        hook(tenant, f"http://hooks.invalid:{receiver.port}/")
        receiver.answers += [(200,), (307, f"http://127.0.0.2:{inside.port}/")]
        for name in "ab":
            tenant.request(name)
        carry()
        assert "Redirects are not followed" in tenant.get("webhooks/h/")["error"]
        tenant.patch("webhooks/h/", {"url": f"http://hooks.invalid:{inside.port}/"})
        carry()
    assert (inside.posts, "private, loopback" in tenant.get("webhooks/h/")["error"]) == ([], True)
    assert [headers["Host"] for _, headers, _ in receiver.posts] == [f"hooks.invalid:{receiver.port}"] * 2


def test_the_certificate_must_be_for_the_name(tenant, carry, settings, tmp_path, monkeypatch):
    settings.WEBHOOK_ALLOWED_NETWORKS = ["127.0.0.1/32"]
    certificate = Certificate.make(tmp_path, "DNS:localhost")
    monkeypatch.setattr(receivers, "_authorities", lambda: ssl.create_default_context(cafile=certificate.file))
    with servers.receiver(tls=certificate.serving()) as secure:
        for host in ("localhost", "127.0.0.1"):
            hook(tenant, f"https://{host}:{secure.port}/", name=host)
        tenant.request("a")
        carry()
    assert (names(secure), "certificate" in tenant.get("webhooks/127.0.0.1/")["error"]) == (["a"], True)


@pytest.mark.parametrize("host", ["127.0.0.1", "LOCALHOST.", "a.localhost", "2130706433", "0x7f.1", "[::ffff:7f00:1]"])
def test_a_plainly_local_address_is_refused_at_once(tenant, host):
    assert "MOORAGE_WEBHOOK_ALLOWED_NETWORKS" in hook(tenant, f"http://{host}/", 400)["detail"]


def test_only_public_addresses_are_allowed_in_any_spelling():
    inside = "10.1.1.1 172.16.0.1 192.168.0.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 192.0.0.192 ::1 :: fe80::1%1"
    inside += " fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::a00:1 2001:0:a00:1::"
    assert [each for each in inside.split() if addresses.is_allowed(each, [])] == []
    assert all(addresses.is_allowed(each, ["10.2.0.0/16"]) for each in ("9.9.9.9", "2620:fe::fe", "::ffff:10.2.0.1"))

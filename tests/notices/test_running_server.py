from standardwebhooks import Webhook as Verifier

from tests.notices import servers
from tests.parts import eventually, free_port


def test_two_web_processes_send_each_thing_once_and_a_stuck_receiver_delays_nothing(production):
    port, api = free_port(), production.api
    settings = {
        "EMAIL_URL": f"smtp://127.0.0.1:{port}",
        "WEBHOOK_ALLOWED_NETWORKS": "127.0.0.1",
        "NOTICE_GATHER_SECONDS": "2",
    }
    production.env |= {f"MOORAGE_{name}": value for name, value in settings.items()}
    with servers.mail_server(port) as letters, servers.receiver() as stuck, servers.receiver() as quick:
        stuck.awake.clear()
        production.serve_apart(web=2, workers=1)
        api.patch("users/admin/", {"email": "ops@example.org"})
        api.post("webhooks/", {"name": "stuck", "url": stuck.url})
        made = api.post("webhooks/", {"name": "quick", "url": quick.url, "prefix": "request/"})
        api.post("requests/bulk/", {"requests": [{"resources": {"VCPU": 1}, "wait": False}] * 150})
        eventually(lambda: len(quick.posts) >= 300 and letters, 90)
        assert len({body["revision"] for body in stuck.bodies}) == 1
    verified = [Verifier(made["secret"]).verify(body, headers) for _, headers, body in quick.posts]
    assert verified == api.all("events/?prefix=request/")
    assert [letter["Subject"] for letter in letters] == ["[Moorage] 150 requests failed"]
    assert f"{production.url}/requests/?status=ERROR" in letters[0].get_content()
    assert "Traceback" not in production.log()

"""The agent's side of the REST API."""

import ssl
from http.cookiejar import CookieJar, DefaultCookiePolicy
from uuid import UUID

import httpx
from pydantic import BaseModel

from scheduler.agent.protocol import (
    REASON_CHARACTERS,
    Assignment,
    Enrolment,
    GuestReport,
    Holdings,
    HostReport,
    Leg,
    LegReport,
    Step,
    Welcome,
    Work,
)


class Unreachable(Exception):
    """No usable answer. The same call may work later."""


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Server:
    """Connections to one server, shared by all the hosts of a process."""

    def __init__(self, url: str, ca_file: str | None = None) -> None:
        self.url = url.rstrip("/")
        self.tls = ssl.create_default_context(cafile=ca_file)
        self.is_local = httpx.URL(url).host in ("localhost", "127.0.0.1", "::1")
        self.http = httpx.Client(
            base_url=f"{self.url}/api/v1/",
            verify=self.tls,
            trust_env=not self.is_local,
            timeout=30,
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )

    def call(self, method: str, path: str, token: str, body: str = "{}") -> bytes:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        try:
            reply = self.http.request(method, path, content=body, headers=headers)
        except httpx.HTTPError as error:
            raise Unreachable(f"{self.url} cannot be reached: {error or type(error).__name__}") from error
        if reply.is_success:
            return reply.content
        if reply.is_redirect:
            raise Unreachable(f"{self.url} redirects to {reply.headers.get('location')}. Check --url.")
        # Only Moorage's own refusals count. Anything else comes from a proxy, or a server in trouble.
        if reply.status_code < 500 and reply.status_code != 429 and "json" in reply.headers.get("content-type", ""):
            raise Refused(reply.status_code, reply.json().get("detail", reply.reason_phrase))
        raise Unreachable(f"{self.url} answered {reply.status_code} {reply.reason_phrase}.")

    def enrol(self, join_token: str, enrolment: Enrolment) -> Welcome:
        return Welcome.model_validate_json(self.call("POST", "agent/enrol/", join_token, enrolment.model_dump_json()))


class Client:
    """One host's calls. Each is safe to repeat."""

    def __init__(self, server: Server, credential: str) -> None:
        self.server = server
        self.credential = credential

    def report_host(self, report: HostReport) -> Welcome:
        return Welcome.model_validate_json(self._send("agent/host/", report, "PUT"))

    def heartbeat(self) -> None:
        self.server.call("POST", "agent/heartbeat/", self.credential)

    def sync(self, holdings: Holdings) -> Work:
        return Work.model_validate_json(self._send("agent/sync/", holdings))

    def report_status(self, assignment: Assignment, status: str, reason: str = "", for_tenant: bool = False) -> None:
        report = _StatusReport(status=status, attempt=assignment.attempt, reason=shorten(reason), for_tenant=for_tenant)
        self._send(f"requests/{assignment.id}/report/", report)

    def report_guest(self, guest: UUID, report: GuestReport) -> None:
        self._send(f"agent/guests/{guest}/", report)

    def report_leg(self, leg: Leg, step: Step, reason: str = "", handover: dict[str, str] | None = None) -> None:
        report = LegReport(number=leg.number, step=step, reason=shorten(reason), handover=handover)
        self._send(f"moves/{leg.move}/report/", report)

    def _send(self, path: str, body: BaseModel, method: str = "POST") -> bytes:
        return self.server.call(method, path, self.credential, body.model_dump_json(exclude_unset=True))


class _StatusReport(BaseModel):
    status: str
    attempt: int
    reason: str
    for_tenant: bool


def shorten(reason: str) -> str:
    return reason.replace("\0", "")[:REASON_CHARACTERS]

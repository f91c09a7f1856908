"""The agent's side of the REST API."""

import ssl
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import TypeVar
from uuid import UUID

import httpx
from pydantic import BaseModel, ValidationError

from scheduler.agent.load.messages import LoadReport
from scheduler.agent.protocol import (
    REASON_CHARACTERS,
    Assignment,
    Enrolment,
    Exit,
    GuestReport,
    Holdings,
    HostReport,
    Leg,
    LegReport,
    PoolReport,
    Step,
    VolumesReport,
    Welcome,
    Work,
)

Message = TypeVar("Message", bound=BaseModel)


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
            cause = str(error).rstrip(".") or type(error).__name__
            raise Unreachable(f"{self.url} cannot be reached: {cause}.") from error
        if reply.is_success:
            return reply.content
        if reply.is_redirect:
            raise Unreachable(f"{self.url} redirects to {reply.headers.get('location')}. Check --url.")
        # Only Moorage's own refusals count. Anything else comes from a proxy, or a server in trouble.
        is_problem = reply.headers.get("content-type", "").startswith("application/problem+json")
        if is_problem and reply.status_code < 500 and reply.status_code != 429:
            raise Refused(reply.status_code, _read(_Problem, reply.content).detail)
        hint = " Is this name the server's MOORAGE_PUBLIC_URL?" if reply.status_code == 400 else ""
        raise Unreachable(f"{self.url} answered {reply.status_code} {reply.reason_phrase}.{hint}")

    def enrol(self, join_token: str, enrolment: Enrolment) -> Welcome:
        return _read(Welcome, self.call("POST", "agent/enrol/", join_token, enrolment.model_dump_json()))


class Client:
    """One host's calls. Each is safe to repeat."""

    def __init__(self, server: Server, credential: str) -> None:
        self.server = server
        self.credential = credential

    def report_host(self, report: HostReport) -> Welcome:
        return _read(Welcome, self._send("agent/host/", report, "PUT"))

    def heartbeat(self) -> None:
        self.server.call("POST", "agent/heartbeat/", self.credential)

    def report_load(self, report: LoadReport) -> None:
        self._send("agent/load/", report)

    def sync(self, holdings: Holdings) -> Work:
        return _read(Work, self._send("agent/sync/", holdings))

    def report_status(self, assignment: Assignment, status: str, reason: str = "", for_tenant: bool = False) -> None:
        report = _StatusReport(status=status, attempt=assignment.attempt, reason=shorten(reason), for_tenant=for_tenant)
        # The answer is read, since a 200 from anything else in between is no leave to start a guest.
        _read(_Accepted, self._send(f"requests/{assignment.id}/report/", report))

    def report_exit(self, assignment: Assignment, ended: Exit) -> None:
        report = _ExitReport(status="STOPPED", attempt=assignment.attempt, exited=True, exit_code=ended.code)
        _read(_Accepted, self._send(f"requests/{assignment.id}/report/", report))

    def report_untouched(self, assignment: Assignment, reason: str, for_tenant: bool) -> None:
        attempt = assignment.attempt
        report = _UntouchedReport(status="ERROR", attempt=attempt, reason=reason, for_tenant=for_tenant, untouched=True)
        _read(_Accepted, self._send(f"requests/{assignment.id}/report/", report))

    def report_guest(self, guest: UUID, report: GuestReport) -> None:
        self._send(f"agent/guests/{guest}/", report)

    def report_pool(self, pool: UUID, report: PoolReport) -> None:
        self.server.call("POST", f"agent/pools/{pool}/", self.credential, report.model_dump_json())

    def report_volumes(self, guest: UUID, report: VolumesReport) -> None:
        self._send(f"agent/volumes/{guest}/", report)

    def report_leg(self, leg: Leg, step: Step, reason: str = "", handover: dict[str, str] | None = None) -> None:
        report = LegReport(number=leg.number, step=step, reason=shorten(reason), handover=handover)
        self._send(f"moves/{leg.move}/report/", report)

    def _send(self, path: str, body: BaseModel, method: str = "POST") -> bytes:
        return self.server.call(method, path, self.credential, body.model_dump_json(exclude_unset=True))


class _Accepted(BaseModel):
    status: str
    attempt: int


class _StatusReport(_Accepted):
    reason: str
    for_tenant: bool


class _UntouchedReport(_StatusReport):
    untouched: bool


class _ExitReport(_Accepted):
    exited: bool
    exit_code: int | None


class _Problem(BaseModel):
    detail: str


def _read(kind: type[Message], content: bytes) -> Message:
    try:
        return kind.model_validate_json(content)
    except ValidationError as error:
        raise Unreachable(f"The answer is not one of Moorage's: {error.errors()[0]['msg']}. Check --url.") from None


def shorten(reason: str) -> str:
    return reason.replace("\0", "")[:REASON_CHARACTERS]

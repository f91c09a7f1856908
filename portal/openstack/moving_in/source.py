"""A live cloud. Apart from logging in, only GET is sent."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
import openstack.config
from keystoneauth1.exceptions import ClientException, EndpointNotFound
from openstack.exceptions import SDKException

from scheduler.errors import Invalid

OLDEST_COMPUTE, NEWEST_COMPUTE = 53, 87
"""From the first that gives hypervisors by UUID, to the last that tells their capacity."""
_RETRIES = {"connect_retries": 4, "status_code_retries": 4, "retriable_status_codes": [429, 502, 503, 504]}
TIMEOUT_SECONDS = 120


@contextmanager
def _explained(doing: str) -> Iterator[None]:
    try:
        yield
    except (ClientException, SDKException, ValueError) as error:
        hint = " The import needs an admin of that cloud." * (getattr(error, "http_status", None) == 403)
        raise Invalid(f"{doing} failed: {error}{hint}") from None


class Source:
    def __init__(self, cloud: str | None) -> None:
        with _explained("Logging in"):
            self._region = openstack.config.OpenStackConfig().get_one(cloud, api_timeout=TIMEOUT_SECONDS)
            self._session = self._region.get_session()
            self.token = self._session.get_token() or ""
        if not (compute := self.endpoint("compute")):
            raise Invalid("The cloud's catalog has no compute service.")
        self.name = f"{httpx.URL(compute).netloc.decode()} {self._region.region_name or ''}".strip()
        self._roots = {"compute": compute}
        for service, version in (("identity", "v3"), ("image", "v2")):
            if url := self.endpoint(service):
                self._roots[service] = f"{url.removesuffix(f'/{version}')}/{version}"
        self._headers: dict[str, str] = {}
        self._agree_on_version()

    def endpoint(self, service: str) -> str | None:
        try:
            url = self._region.get_endpoint(service) or self._session.get_endpoint(
                service_type=service,
                interface=self._region.get_interface(service),
                region_name=self._region.region_name or None,
            )
        except EndpointNotFound:
            return None
        return url.rstrip("/") if url else None

    def has(self, service: str) -> bool:
        return service in self._roots

    @property
    def ca_file(self) -> str | None:
        return self._session.verify if isinstance(self._session.verify, str) else None

    def _agree_on_version(self) -> None:
        root = self._roots["compute"].partition("/v2.1")[0]
        offered = self._get(f"{root}/v2.1/", {}).get("version", {}).get("version", "").removeprefix("2.")
        if not offered.isdecimal() or int(offered) < OLDEST_COMPUTE:
            raise Invalid(f"The import needs compute microversion 2.{OLDEST_COMPUTE}, which the cloud does not offer.")
        self._headers = {"OpenStack-API-Version": f"compute 2.{min(int(offered), NEWEST_COMPUTE)}"}

    def _get(self, url: str, query: dict[str, Any]) -> Any:
        with _explained(f"GET {url}"):
            return self._session.get(url, params=query, headers=dict(self._headers), **_RETRIES).json()

    def get(self, service: str, path: str, **query: Any) -> Any:
        return self._get(f"{self._roots[service]}/{path}", query)

    def each(self, service: str, path: str, key: str, **query: Any) -> list[Any]:
        """Every page. Only the marker is taken from a link, so that the token goes to no other address."""
        found: list[Any] = []
        markers: set[str] = set()
        while True:
            page = self.get(service, path, **query)
            found += page[key]
            if page.get("truncated"):
                raise Invalid(f"The cloud cut its list of {key} short. Raise Keystone's list_limit.")
            links = [link["href"] for link in page.get(f"{key}_links", ()) if link["rel"] == "next"]
            marker = httpx.URL(next(iter(links), page.get("next") or "")).params.get("marker")
            if not (marker and page[key]) or marker in markers:
                return found
            query["marker"] = marker
            markers.add(marker)

    def each_by_offset(self, service: str, path: str, key: str, **query: Any) -> list[Any]:
        found: dict[str, Any] = {}
        while True:
            page = {item["id"]: item for item in self.get(service, path, offset=len(found), **query)[key]}
            if page.keys() <= found.keys():
                return list(found.values())
            found |= page

import os
import signal
import ssl
from argparse import ArgumentParser
from typing import Any

import httpx
from django.core.management import CommandError

from portal.etcd.bridge import Bridge
from portal.etcd.client import Etcd
from portal.management.base import MoorageCommand

PASSWORD = "MOORAGE_ETCD_PASSWORD"


class Command(MoorageCommand):
    help = "Schedule the VMs that other tools write to etcd v3, on the hosts that they list there."
    unattended = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--etcd", default="http://127.0.0.1:2379", metavar="URLS", help="Members, with commas")
        parser.add_argument("--prefix", default="/v1/", help="What comes before host/ and vm/ (default: /v1/)")
        parser.add_argument("--project", default="etcd", help="Owns the requests; made if need be (default: etcd)")
        parser.add_argument("--user", help=f"An etcd user, whose password is in {PASSWORD}")
        parser.add_argument("--ca-file", help="The authority that signed etcd's certificate")
        parser.add_argument("--cert-file", help="A client certificate")
        parser.add_argument("--key-file", help="Its key, unless that is in the same file")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["user"] and not os.environ.get(PASSWORD):
            raise CommandError(f"--user needs the password in {PASSWORD}.")
        if len(options["prefix"]) > 200:
            raise CommandError("--prefix has at most 200 characters.")
        login = (options["user"], os.environ[PASSWORD]) if options["user"] else None
        etcd = Etcd([_url(text) for text in options["etcd"].split(",")], _tls(options), login)
        self.prepare_database()
        bridge = Bridge(etcd, f"{options['prefix'].removesuffix('/')}/", options["project"])
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: bridge.stopping.set())
        self.say(f"Following {bridge.hosts.decode()} and {bridge.vms.decode()} in etcd at {', '.join(etcd.urls)}.")
        bridge.run()


def _url(text: str) -> str:
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo:
        raise CommandError("--etcd takes URLs such as http://127.0.0.1:2379, with no user or password in them.")
    return str(url).rstrip("/")


def _tls(options: dict[str, Any]) -> ssl.SSLContext:
    try:
        tls = ssl.create_default_context(cafile=options["ca_file"])
        if options["cert_file"]:
            tls.load_cert_chain(options["cert_file"], options["key_file"])
    except OSError as error:
        raise CommandError(f"The certificate files cannot be read: {error}") from None
    return tls

"""Real parts for the drivers to work on: libvirt daemons, Podman, an image server and a tiny guest."""

import hashlib
import os
import subprocess
import tarfile
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from uuid import uuid4

from scheduler.agent.protocol import Assignment, Image
from tests.parts import eventually, free_ports, missing, program

SMALL = {"VCPU": 1, "MEMORY_MB": 64, "DISK_GB": 1}
BUSYBOX = "localhost/busybox:test"

# A boot sector that counts its boots on its own disk, prints the count to the serial port, then a dot per timer tick.
_BOOT_CODE = bytes.fromhex(
    "31c0 8ed8 8ec0"  # ds = es = 0
    "fe06 4c7c"  # inc byte [the digit in the message]
    "b80103 bb007c b90100 30f6 cd13"  # write this sector back to the boot disk
    "be407c baf803"  # si = the message, dx = COM1
    "ac 84c0 7403 ee ebf8"  # print up to the NUL
    "fb f4 b02e ee ebf9"  # forever: wait for an interrupt, print a dot
)
BOOT_DISK = ((_BOOT_CODE.ljust(0x40, b"\0") + b"\nboot number0\n\0").ljust(510, b"\0") + b"\x55\xaa").ljust(
    2**20, b"\0"
)
# A boot sector that powers its machine off: out 0x2000 (sleep) to ACPI's control port 0x604, then halt.
POWER_OFF_DISK = (bytes.fromhex("ba0406 b80020 ef f4 ebfd").ljust(510, b"\0") + b"\x55\xaa").ljust(2**20, b"\0")


def assignment(**changes):
    fields = {"id": uuid4(), "name": "web-1", "status": "SCHEDULED_DEPLOY", "attempt": 1, "resources": SMALL}
    return Assignment(**fields | changes)


class ImageServer:
    def __init__(self, folder):
        self.folder, self.fetched = folder, []
        fetched = self.fetched

        class Handler(SimpleHTTPRequestHandler):
            def log_request(self, *_):
                fetched.append(self.path)

            def log_error(self, *_):
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
        threading.Thread(target=self.http.serve_forever, args=(0.02,), daemon=True).start()

    def offer(self, content=BOOT_DISK):
        digest = hashlib.sha256(content).hexdigest()
        (self.folder / digest).write_bytes(content)
        return Image(url=f"http://127.0.0.1:{self.http.server_port}/{digest}", sha256=digest)

    def close(self):
        self.http.shutdown()
        self.http.server_close()


@contextmanager
def _daemon(command, environment, socket, log):
    process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        eventually(lambda: socket.exists() or process.poll() is not None)
        assert process.poll() is None, Path(log.name).read_text()
        yield
    finally:
        process.terminate()
        process.wait(30)


@contextmanager
def libvirt_daemon(prefix=()):
    """The URI of a session daemon of our own, which shares nothing with the machine's. `prefix` runs it."""
    if not find_spec("libvirt"):
        missing("libvirt-python")
    import libvirt

    program("qemu-system-x86_64"), program("qemu-img")
    # Socket paths have a short limit, which pytest's folders would pass.
    with tempfile.TemporaryDirectory(prefix="lv", dir="/tmp") as home, ExitStack() as stack:
        environment = {"PATH": os.environ["PATH"], "HOME": home}
        environment |= {f"XDG_{name}": home for name in ("RUNTIME_DIR", "CONFIG_HOME", "CACHE_HOME", "DATA_HOME")}
        folder = Path(home, "libvirt")
        folder.mkdir()
        (folder / "libvirtd.conf").write_text(f'host_uuid = "{uuid4()}"\n')
        # The usual migration ports are the same for every daemon, and among those that other sockets are handed.
        first, *_, last = free_ports(16)
        ports = f"migration_port_min = {first}\nmigration_port_max = {last}\n"
        (folder / "qemu.conf").write_text(f'security_driver = "none"\nmax_core = 0\n{ports}')
        # Root would get the system daemon. In a user namespace it gets a session, and still owns the files.
        unprivileged = ["unshare", "--map-user=65534", "--map-group=65534"] if os.geteuid() == 0 else []
        log = stack.enter_context((folder / "daemons.log").open("w"))
        for name, socket in (("virtlogd", "virtlogd-sock"), ("libvirtd", "libvirt-sock")):
            stack.enter_context(_daemon([*prefix, *unprivileged, program(name)], environment, folder / socket, log))
        uri = f"qemu+unix:///session?socket={folder}/libvirt-sock"
        connection = libvirt.open(uri)
        try:
            yield uri
        finally:
            for domain in connection.listAllDomains(libvirt.VIR_CONNECT_LIST_DOMAINS_ACTIVE):
                domain.destroy()
            connection.close()


@contextmanager
def mounted(file_system, size):
    """A folder on a new file system in a sparse file."""
    if os.geteuid() != 0 or file_system not in Path("/proc/filesystems").read_text().split():
        missing(f"Root, and {file_system} in the kernel,")
    with tempfile.TemporaryDirectory(prefix="fs", dir="/tmp") as name:
        image, folder = Path(name, "image"), Path(name, "mounted")
        folder.mkdir()
        subprocess.run(["truncate", f"--size={size}", image], check=True)
        subprocess.run([program(f"mkfs.{file_system}"), "-q", image], check=True, capture_output=True)
        subprocess.run(["mount", "-o", "loop", image, folder], check=True)
        try:
            yield folder
        finally:
            subprocess.run(["umount", "--recursive", "--lazy", folder], check=True)


@contextmanager
def podman_with_busybox(storage="vfs", root=None):
    """A `podman` whose storage is our own, holding one image made from the machine's static BusyBox."""
    podman, busybox = program("podman"), program("busybox")
    if os.geteuid() != 0:
        missing("Root, for Podman to set limits,")
    # Podman may still be clearing up after a container that has just ended.
    with tempfile.TemporaryDirectory(prefix="pm", dir="/tmp", ignore_cleanup_errors=True) as name:
        home = Path(name)
        # Podman's default limits on files and processes can be more than the tests' own machine allows.
        (home / "containers.conf").write_text(
            '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]\n'
            f'[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\nruntime = "{program("runc")}"\n'
            f'[network]\nnetwork_config_dir = "{home}/networks"\n'
        )
        script = home / "podman"
        script.write_text(
            f"#!/bin/sh\nCONTAINERS_CONF={home}/containers.conf exec {podman} --storage-driver={storage} "
            f'--root={root or home}/root --runroot={home}/run --tmpdir={home}/tmp "$@"\n'
        )
        script.chmod(0o755)
        with tarfile.open(home / "image.tar", "w", dereference=True) as tar:
            tar.add(busybox, "bin/busybox")
            for applet in ("sh", "cat", "sleep", "hostname", "head", "tail"):
                link = tarfile.TarInfo(f"bin/{applet}")
                link.type, link.linkname = tarfile.SYMTYPE, "busybox"
                tar.addfile(link)
        subprocess.run([script, "import", home / "image.tar", BUSYBOX], check=True, capture_output=True)
        try:
            yield str(script)
        finally:
            subprocess.run([script, "rm", "--all", "--force", "--time=0"], check=True, capture_output=True)

"""A real Linux guest: a disk image made from Debian's cloud kernel and static BusyBox, which boots by BIOS and by UEFI.

It runs from memory. /data is a file system on its root disk, written through at once, and /seed is the cloud-init seed.
It brings its links up with no address, runs user data that starts with `#!`, and then gives a root shell on the serial
port. It powers off on the ACPI button. Use `reboot -f` and `poweroff -f` inside it.
"""

import fcntl
import hashlib
import io
import os
import stat
import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tests.parts import eventually, missing, program

LINUX = {"VCPU": 1, "MEMORY_MB": 256, "DISK_GB": 1}
READY = b"GUEST READY"
PROMPT = "guest# "
BOOT_SECONDS = 240

_INIT = Path(__file__).with_name("linux_guest_init.sh")
_FOLDERS = ("bin", "data", "dev", "mnt", "modules", "proc", "seed", "sys", "tmp")
_MODULES = ("virtio_pci", "virtio_blk", "virtio_net", "button", "evdev", "isofs")
# Each of these spares the emulator some work that no test needs.
_KERNEL_OPTIONS = (
    "console=ttyS0 quiet panic=-1 nokaslr mitigations=off cryptomgr.notests no_timer_check tsc=reliable "
    "init_on_alloc=0 audit=0 lsm=capability edd=off noreplace-smp rcupdate.rcu_expedited=1 "
    "initcall_blacklist=tracer_init_tracefs,trace_eval_init,init_kprobe_trace,ftrace_check_for_weak_functions"
)
_MIB, _SECTOR = 2**20, 512
_BOOT_START, _BOOT_SIZE, _DATA_SIZE = _MIB, 20 * _MIB, 8 * _MIB


@cache
def linux_disk():
    """The raw image, for `ImageServer.offer`. The first process that asks builds it, and the others share it."""
    kernel = max(Path("/boot").glob("vmlinuz-*-cloud-amd64"), default=None) or missing("linux-image-cloud-amd64")
    busybox = Path(program("busybox"))
    recipe = hashlib.sha256(b"".join(map(Path.read_bytes, (Path(__file__), _INIT, busybox))) + bytes(kernel))
    image = Path(tempfile.gettempdir(), f"moorage-linux-{os.getuid()}-{recipe.hexdigest()[:16]}.img")
    with image.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            with tempfile.TemporaryDirectory() as folder:
                _build(Path(folder), kernel, busybox).rename(image)
    return image.read_bytes()


def wait_for_output(driver, guest, text=READY, times=1):
    """The guest's console log, once it has this text so many times. Each boot prints READY after the user data."""
    eventually(lambda: driver.console(guest).count(text) >= times, BOOT_SECONDS)
    return driver.console(guest).decode(errors="replace").replace("\r", "")


def _build(folder, kernel, busybox):
    def installed(path, package):
        return Path(path) if Path(path).exists() else missing(package)

    files = {
        "linux": kernel.read_bytes(),
        "initrd": _initramfs(kernel.name.removeprefix("vmlinuz-"), busybox),
        "syslinux.cfg": f"default linux initrd=initrd {_KERNEL_OPTIONS}\n".encode(),
        "loader/entries/linux.conf": f"linux /linux\ninitrd /initrd\noptions {_KERNEL_OPTIONS}\n".encode(),
        "EFI/BOOT/BOOTX64.EFI": installed(
            "/usr/lib/systemd/boot/efi/systemd-bootx64.efi", "systemd-boot-efi"
        ).read_bytes(),
    }
    for name, content in files.items():
        (folder / "files" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "files" / name).write_bytes(content)
    boot, data = folder / "boot", folder / "data"
    geometry = ["-T", str(_BOOT_SIZE // _SECTOR), "-h", "64", "-s", "32", "-H", str(_BOOT_START // _SECTOR)]
    for command in (
        [program("mformat"), "-C", "-i", boot, *geometry, "-c", "8"],
        [program("mcopy"), "-s", "-i", boot, *(folder / "files").iterdir(), "::"],
        [program("syslinux"), "--install", boot],
        [program("mke2fs"), "-q", "-t", "ext4", data, f"{_DATA_SIZE // 1024}k"],
    ):
        subprocess.run(command, check=True, capture_output=True)

    def partition(flags, kind, start, size):
        return struct.pack("<B3xB3xII", flags, kind, start // _SECTOR, size // _SECTOR)

    # One FAT partition is both the active one for the BIOS and the system partition for UEFI.
    table = partition(0x80, 0xEF, _BOOT_START, _BOOT_SIZE) + partition(0, 0x83, _BOOT_START + _BOOT_SIZE, _DATA_SIZE)
    code = installed("/usr/lib/SYSLINUX/mbr.bin", "syslinux").read_bytes()
    first_sector = (code.ljust(446, b"\0") + table).ljust(510, b"\0") + b"\x55\xaa"
    (folder / "disk").write_bytes(first_sector.ljust(_BOOT_START, b"\0") + boot.read_bytes() + data.read_bytes())
    return folder / "disk"


def _initramfs(release, busybox):
    def with_dependencies(*modules):
        command = [program("modprobe"), "--set-version", release, "--show-depends", "--all", *modules]
        lines = subprocess.check_output(command, text=True).splitlines()
        return list(dict.fromkeys(Path(line.split()[1]) for line in lines if line.startswith("insmod")))

    entries = [(name, stat.S_IFDIR, b"") for name in _FOLDERS]
    entries += [("init", stat.S_IFREG, _INIT.read_bytes()), ("bin/busybox", stat.S_IFREG, busybox.read_bytes())]
    applets = set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}
    entries += [(f"bin/{applet}", stat.S_IFLNK, b"busybox") for applet in sorted(applets)]
    for order, module in enumerate(with_dependencies(*_MODULES)):
        entries.append((f"modules/{order:02}-{module.name}", stat.S_IFREG, module.read_bytes()))
    entries.append(("efivarfs.ko", stat.S_IFREG, with_dependencies("efivarfs")[-1].read_bytes()))

    # cpio's "newc" format, uncompressed because the emulator reads faster than it unpacks.
    archive = io.BytesIO()
    for inode, (name, kind, content) in enumerate([*entries, ("TRAILER!!!", 0, b"")]):
        fields = (inode, kind | 0o755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
        header = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
        for part in (header.encode(), content):
            archive.write(part + b"\0" * (-len(part) % 4))
    return archive.getvalue()

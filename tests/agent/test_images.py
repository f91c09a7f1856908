"""The image cache and the cloud-init seed."""

import gzip
import io
import os
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pycdlib
import pytest
import yaml

from scheduler.agent.drivers.base import DriverError
from scheduler.agent.drivers.cloud_init import write_seed
from scheduler.agent.drivers.images import Disk, ImageCache
from scheduler.agent.protocol import Image
from tests.agent.parts import BOOT_DISK, assignment
from tests.parts import program

ROOMY = 2**30


@pytest.fixture
def cache(tmp_path):
    return ImageCache(tmp_path / "cache")


def test_an_image_is_fetched_once_however_many_want_it(cache, images, tmp_path):
    image = images.offer()
    with ThreadPoolExecutor(4) as pool:
        disks = set(pool.map(lambda n: cache.link(image, tmp_path / f"base{n}", ROOMY), range(4)))
    ImageCache(cache.folder).link(image, tmp_path / "after-restart", ROOMY)
    assert (disks, len(images.fetched)) == ({Disk("raw", 2**20)}, 1)
    assert (tmp_path / "base3").read_bytes() == BOOT_DISK


def test_an_image_may_be_a_file_on_the_host(cache, images, tmp_path):
    digest = images.offer().sha256
    cache.link(Image(url=(images.folder / digest).as_uri(), sha256=digest), tmp_path / "base", ROOMY)
    assert ((tmp_path / "base").read_bytes(), images.fetched) == (BOOT_DISK, [])


def test_a_damaged_cached_image_is_fetched_again(cache, images, tmp_path):
    image = images.offer()
    cache.folder.mkdir()
    (cache.folder / f"{image.sha256}.img").write_bytes(b"half")
    cache.link(image, tmp_path / "base", ROOMY)
    assert (tmp_path / "base").read_bytes() == BOOT_DISK


@pytest.mark.parametrize(
    ("change", "most", "complaint"),
    [
        (lambda image: {"sha256": "0" * 64}, ROOMY, "SHA-256 is [0-9a-f]+, not the expected 0+"),
        (lambda image: {"sha256": ""}, ROOMY, "no SHA-256"),
        (lambda image: {"url": image.url + "x"}, ROOMY, "answered 404"),
        (lambda image: {"url": "file:///absent"}, ROOMY, "No such file"),
        (lambda image: {}, 1000, "larger than"),
    ],
)
def test_a_bad_download_is_explained_and_leaves_nothing(cache, images, tmp_path, change, most, complaint):
    image = images.offer()
    with pytest.raises(DriverError, match=complaint):
        cache.link(Image(**dict(image) | change(image)), tmp_path / "base", most)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("option", ["backing_fmt=raw,backing_file={}", "data_file={}"])
def test_an_image_that_names_another_file_is_refused(cache, images, tmp_path, option):
    (tmp_path / "other").write_bytes(BOOT_DISK)
    options = option.format(tmp_path / "other")
    subprocess.run([program("qemu-img"), "create", "-qf", "qcow2", "-o", options, tmp_path / "image", "1M"], check=True)
    with pytest.raises(DriverError, match="refers to another file"):
        cache.link(images.offer((tmp_path / "image").read_bytes()), tmp_path / "base", ROOMY)


def test_a_compressed_image_is_refused_rather_than_booted_as_raw(cache, images, tmp_path):
    with pytest.raises(DriverError, match="compressed"):
        cache.link(images.offer(gzip.compress(BOOT_DISK)), tmp_path / "base", ROOMY)


@pytest.mark.parametrize("format", ["vmdk", "vhdx", "vdi", "vpc", "qed", "qcow"])
def test_another_hypervisors_format_is_refused_by_name(cache, images, tmp_path, format):
    subprocess.run([program("qemu-img"), "create", "-qf", format, tmp_path / "image", "1M"], check=True)
    with pytest.raises(DriverError, match=f"format is {format}. Convert"):
        cache.link(images.offer((tmp_path / "image").read_bytes()), tmp_path / "base", ROOMY)


def test_an_ova_is_refused_rather_than_booted_as_raw(cache, images, tmp_path):
    with tarfile.open(tmp_path / "image.ova", "w") as archive:
        archive.addfile(tarfile.TarInfo("machine.ovf"))
    with pytest.raises(DriverError, match="tar archive"):
        cache.link(images.offer((tmp_path / "image.ova").read_bytes()), tmp_path / "base", ROOMY)


def test_only_images_long_unused_are_pruned(cache, images, tmp_path):
    used, unused, new = (images.offer(content) for content in (b"used", b"unused", b"new"))
    cache.link(used, tmp_path / "used", ROOMY)
    cache.link(unused, tmp_path / "unused", ROOMY)
    for name in ("used", "unused"):
        os.utime(tmp_path / name, (0, 0))
    (tmp_path / "unused").unlink()
    cache.link(new, tmp_path / "new", ROOMY)
    assert {path.stem for path in cache.folder.iterdir()} == {used.sha256, new.sha256}


def test_the_seed_holds_hostname_keys_and_untouched_user_data(tmp_path):
    keys, script = ["ssh-ed25519 AAAA a: #b"], "#!/bin/sh\necho 'é'\n"
    made = assignment(name="Wéb_1.example: x", ssh_keys=keys, user_data=script)
    write_seed(made, tmp_path / "seed.iso")
    iso, files = pycdlib.PyCdlib(), {"meta-data": io.BytesIO(), "user-data": io.BytesIO()}
    iso.open(str(tmp_path / "seed.iso"))
    for name, file in files.items():
        iso.get_file_from_iso_fp(file, rr_path=f"/{name}")
    assert iso.pvd.volume_identifier.strip() == b"cidata"
    iso.close()
    assert files["user-data"].getvalue().decode() == script
    assert yaml.safe_load(files["meta-data"].getvalue()) == {
        "instance-id": str(made.id),
        "local-hostname": "web-1-example-x",
        "public-keys": keys,
    }


@pytest.mark.parametrize("name", ["数据库", "---", "x" * 62 + "-y"])
def test_any_name_gives_a_valid_hostname(name):
    hostname = assignment(name=name).hostname
    assert 0 < len(hostname) <= 63 and hostname.isascii() and hostname == hostname.strip("-")

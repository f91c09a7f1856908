"""The package as it is installed, away from the checkout.

The first test borrows this environment's dependencies. The second makes a whole new environment for each interpreter
in MOORAGE_TEST_PYTHONS, such as "python3.11 python3.12 python3.13".
"""

import os
import re
import stat
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.installation import Installation
from tests.parts import eventually, stop

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
PYTHONS = os.environ.get("MOORAGE_TEST_PYTHONS", "").split()


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments], check=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], check=True, cwd=ROOT)
    return next(folder.iterdir())


def run_the_demo(folder, command, **environment):
    with Installation(folder) as demo, httpx.Client(base_url=demo.url, trust_env=False, timeout=60) as browser:
        demo.command, demo.env = command, demo.env | environment
        server = demo.serve("up", "--demo")
        browser.get("/login/")
        form = {"username": "admin", "password": re.search(r"admin with the password (\S+)", demo.log())[1]}
        form["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
        page = browser.post("/login/", data=form, follow_redirects=True).raise_for_status()
        assets = set(re.findall(r'"(/static/[^"#]+)', page.text))
        assert (page.url.path, len(assets) > 5) == ("/", True)
        for path in [*assets, "/hosts/", "/requests/"]:
            browser.get(path).raise_for_status()
        request = demo.api.request("from-the-wheel", project="admin")
        eventually(lambda: demo.api.get(f"requests/{request['id']}/")["status"] != "REQUESTED_NEW", 120)
        stop(server)
        files = [path for path in (folder / "data").rglob("*") if path.is_file()]
        modes = {stat.S_IMODE(path.stat().st_mode) for path in [folder / "data", folder / "data/demo", *files]}
        assert (server.returncode, modes, "Traceback" in demo.log()) == (0, {0o700, 0o600}, False), demo.log()


def test_the_wheel_runs_the_demo(wheel, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-m", "zipfile", "--extract", wheel, "site"], check=True)
    program = f"import portal.cli as cli; assert cli.__file__.startswith({str(tmp_path)!r}); cli.main()"
    run_the_demo(tmp_path, [sys.executable, "-c", program], PYTHONPATH=str(tmp_path / "site"))


@pytest.mark.skipif(not PYTHONS, reason="set MOORAGE_TEST_PYTHONS to install into new environments")
@pytest.mark.parametrize("python", PYTHONS or [None])
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_new_environment_runs_the_demo(python, source, wheel, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([python, "-m", "venv", "venv"], check=True)
    pip("venv/bin/python", "install", "--no-compile", wheel if source == "wheel" else f"git+file://{ROOT}")
    run_the_demo(tmp_path, [tmp_path / "venv/bin/moorage"])

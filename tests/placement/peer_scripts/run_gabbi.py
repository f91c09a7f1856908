"""Run the gabbi files of the installed Placement against another server, and print the results as JSON.

Usage: run_gabbi.py URL TOKEN [FILE ...]. The server's providers, allocations and custom names are erased.
"""

import functools
import json
import logging
import os
import re
import sys
import unittest
from pathlib import Path
from urllib.parse import urlsplit

import contents
import httpx
import placement.tests.functional
import yaml
from gabbi import handlers, suitemaker
from placement.tests.functional.fixtures import gabbits as fixtures

FOLDER = Path(placement.tests.functional.__file__).with_name("gabbits")
LEFT_OUT_FILES = re.compile(r"policy|rbac|^cors")
# These need a Content-Length that is no number, which a real HTTP client will not send, or the fake token of a user.
LEFT_OUT_TESTS = {
    ("basic-http", "bad content length not int"),
    ("reshaper", "reshaper requires admin not user"),
    ("resource-provider", "non admin forbidden"),
    ("resource-classes", "non admin forbidden"),
}
PROTOCOL_STRINGS = (
    "consumer generation conflict",
    "Conflicting resource provider name:",
    "No resource provider with uuid",
    "No inventory of class",
)


@functools.cache
def fixture_data(name):
    """Start the peer's fixture on the peer's own database. Return what it holds and the variables that it set."""
    before = dict(os.environ)
    fixture = getattr(fixtures, name)()
    fixture.start_fixture()
    try:
        peer = contents.connect("http://peer.invalid", "admin", transport=httpx.WSGITransport(fixtures.setup_app()))
        return contents.read(peer), {key: value for key, value in os.environ.items() if before.get(key) != value}
    finally:
        fixture.stop_fixture()
        os.environ.clear()
        os.environ.update(before)


def adapt(test, prefix, token):
    """Swap in the token, prefix the expected links, and expect no wording in an error but the protocol strings."""
    if "x-auth-token" in test.get("request_headers", {}):
        test["request_headers"]["x-auth-token"] = token
    if int(str(test.get("status", 200))[:3]) >= 400:
        expected = " ".join(map(str, test.get("response_strings", [])))
        test["response_strings"] = [string for string in PROTOCOL_STRINGS if string in expected]
    paths = test.get("response_json_paths", {})
    for path, value in list(paths.items()):
        if path.endswith(".detail"):
            del paths[path]
        elif path.endswith(".href") and value.startswith("/"):
            paths[path] = prefix + value


def run_file(path, url, token):
    document = yaml.safe_load(path.read_text())
    [fixture] = document.pop("fixtures")
    data, variables = fixture_data(fixture)
    os.environ.update(variables)
    with contents.connect(url, token) as client:
        contents.erase(client)
        contents.write(client, data)

    target = urlsplit(url)
    document["tests"] = [test for test in document["tests"] if (path.stem, test["name"]) not in LEFT_OUT_TESTS]
    # The server is plain HTTP, and loading certificates for each test's client would take longer than the test.
    document.setdefault("defaults", {})["cert_validate"] = False
    for test in [document["defaults"], *document["tests"]]:
        adapt(test, target.path, token)
    suite = suitemaker.test_suite_from_dict(
        unittest.defaultTestLoader,
        path.stem,
        document,
        str(FOLDER),
        target.hostname,
        target.port,
        fixture_module=None,
        intercept=None,
        prefix=target.path,
        handlers=[handler() for handler in handlers.RESPONSE_HANDLERS],
    )
    result = suite.run(unittest.TestResult())
    for variable in variables:
        del os.environ[variable]
    problems = result.failures + result.errors + result.skipped + result.expectedFailures
    failed = [f"{path.name}: {test.test_data['name']}: {text.partition('Error: ')[2][:900]}" for test, text in problems]
    return result.testsRun - len(failed), failed


def main(url, token, *names):
    logging.disable()
    paths = [FOLDER / name for name in names] or sorted(FOLDER.glob("*.yaml"))
    results = [run_file(path, url, token) for path in paths if not LEFT_OUT_FILES.search(path.name)]
    failed = [failure for _, failures in results for failure in failures]
    print(json.dumps({"passed": sum(passed for passed, _ in results), "failed": failed}))


if __name__ == "__main__":
    main(*sys.argv[1:])

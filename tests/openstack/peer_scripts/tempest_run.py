"""Runs in the suites' environment: RESULTS.json MODULE... A class that fails whole counts test by test."""

import json
import re
import sys
import unittest

from testtools import iterate_tests

outcomes = {}
suite = unittest.defaultTestLoader.loadTestsFromNames(sys.argv[2:])
names = [test.id().partition("[")[0] for test in iterate_tests(suite)]


def note(test, outcome, detail=""):
    name = test.id().partition("[")[0]
    if whole := re.fullmatch(r"(setUpClass|tearDownClass) \((.*)\)", name):
        outcomes.update({each: (outcome, detail) for each in names if each.startswith(f"{whole[2]}.")})
    else:
        outcomes[name] = outcome, detail


class Result(unittest.TestResult):
    def addSuccess(self, test):
        note(test, "passed")

    def addSkip(self, test, reason):
        note(test, "skipped", reason)

    def addError(self, test, error):
        note(test, "failed", " ".join(str(error[1]).split())[-500:])

    addFailure = addError


suite.run(Result())
with open(sys.argv[1], "w") as file:
    json.dump(outcomes, file)

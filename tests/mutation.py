"""A pytest plugin that breaks the named source files in small ways, and lists the breaks that no test notices.

    python -m pytest -p tests.mutation --quick --mutate 'scheduler/engine/rules/*.py' tests/engine tests/moves

The tests run once with probes in those files, which note where each mutant would have given another value. Then each
mutant gets a fork of this process and only the tests in which it would, quickest first.
"""

import ast
import gc
import importlib
import operator
import os
import signal
import time
from collections import defaultdict
from pathlib import Path
from types import CodeType, FunctionType

import numpy as np
import pytest
from _pytest.runner import runtestprotocol
from django.db import connections

SWAPS = {
    ast.Lt: ("lt", "le"),
    ast.LtE: ("le", "lt"),
    ast.Gt: ("gt", "ge"),
    ast.GtE: ("ge", "gt"),
    ast.Eq: ("eq", "ne"),
    ast.NotEq: ("ne", "eq"),
    ast.Add: ("add", "sub"),
    ast.Sub: ("sub", "add"),
    ast.BitAnd: ("and_", "or_"),
    ast.BitOr: ("or_", "and_"),
}
OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any"}


class Probes:
    """The mutated code calls these. With no active mutant they behave as the original."""

    def __init__(self):
        self.mutants, self.active, self.differed = [], None, set()

    def choose(self, mutant, original, mutated):
        self.differed.add(mutant)
        return mutated if mutant == self.active else original

    def force(self, mutant, value, forced):
        return value if bool(value) == forced else self.choose(mutant, value, forced)

    def swap(self, mutant, original, mutated, left, right):
        result = getattr(operator, original)(left, right)
        try:
            other = getattr(operator, mutated)(left, right)
        except TypeError:
            self.differed.add(mutant)
            if mutant == self.active:
                raise
            return result
        same = np.array_equal(result, other) if isinstance(result, np.ndarray) else result == other
        return result if same else self.choose(mutant, result, other)


class Mutator(ast.NodeTransformer):
    def __init__(self, path, probes):
        self.path, self.probes = path, probes

    def probe(self, method, node, change, *arguments):
        self.probes.mutants.append(f"{self.path}:{node.lineno} {change}")
        values = [len(self.probes.mutants) - 1, *arguments]
        function = ast.Attribute(ast.Name("_probes", ast.Load()), method, ast.Load())
        return ast.Call(function, [each if isinstance(each, ast.AST) else ast.Constant(each) for each in values], [])

    def forced(self, node, value):
        if isinstance(node, ast.Constant):
            return node
        return self.probe("force", node, f"`{ast.unparse(node):.70}` is always {value}", self.visit(node), value)

    def swapped(self, node, op, left, right):
        change = f"`{ast.unparse(node):.70}` uses {SWAPS[type(op)][1]}"
        return self.probe("swap", node, change, *SWAPS[type(op)], self.visit(left), self.visit(right))

    def visit_FunctionDef(self, node):
        node.body = [self.visit(each) for each in node.body]
        return node

    def visit_Raise(self, node):
        return node  # Only the wording is at stake.

    visit_JoinedStr = visit_Assert = visit_Raise

    def visit_AnnAssign(self, node):
        node.value = node.value and self.visit(node.value)
        return node

    def visit_If(self, node):
        test, node.test = node.test, ast.Constant(None)
        self.generic_visit(node)
        node.test = self.forced(test, False)
        return node

    visit_IfExp = visit_If

    def visit_comprehension(self, node):
        node.iter, node.ifs = self.visit(node.iter), [self.forced(each, True) for each in node.ifs]
        return node

    def visit_BoolOp(self, node):
        node.values = [self.forced(each, isinstance(node.op, ast.And)) for each in node.values]
        return node

    def visit_Compare(self, node):
        if len(node.ops) == 1 and type(node.ops[0]) in SWAPS:
            return self.swapped(node, node.ops[0], node.left, node.comparators[0])
        return self.generic_visit(node)

    def visit_BinOp(self, node):
        return (
            self.swapped(node, node.op, node.left, node.right) if type(node.op) in SWAPS else self.generic_visit(node)
        )

    def visit_Call(self, node):
        text = ast.unparse(node)
        self.generic_visit(node)
        if other := OPPOSITES.get(getattr(node.func, "id", "")):
            node.func = self.probe("choose", node, f"`{text:.70}` uses {other}", node.func, ast.Name(other, ast.Load()))
        return node

    def visit_Expr(self, node):
        if not isinstance(node.value, ast.Call | ast.Yield | ast.YieldFrom):
            return node
        kept = self.probe("choose", node, f"`{ast.unparse(node):.70}` is left out", True, False)
        return ast.If(kept, [self.generic_visit(node)], [])


def add_probes(path, probes):
    """Swaps the code of the functions that exist already, since registries hold on to them."""
    module, mutator = importlib.import_module(".".join(path.with_suffix("").parts)), Mutator(path, probes)
    module._probes, tree = probes, ast.parse(path.read_text())
    tree.body = [
        mutator.visit(each) if isinstance(each, ast.FunctionDef | ast.ClassDef) else each for each in tree.body
    ]
    codes, unread = {}, [compile(ast.fix_missing_locations(tree), module.__file__, "exec")]
    while unread:
        code = unread.pop()
        codes[code.co_qualname] = code
        unread += [each for each in code.co_consts if isinstance(each, CodeType)]
    for function in gc.get_objects():
        if type(function) is FunctionType and function.__code__.co_filename == module.__file__:
            name = function.__code__.co_qualname
            function.__code__ = function.__code__ if "<" in name else codes[name]


def pytest_addoption(parser):
    parser.addoption("--mutate", action="append", default=[], metavar="GLOB")
    parser.addoption("--mutants", type=Path, help="an earlier run's output, of which to try only the survivors")
    parser.addoption("--tests-per-mutant", type=int, help="quicker, but some survivors will not be real")


def passes(item):
    # Naming a next test keeps the database set up.
    return all(report.passed for report in runtestprotocol(item, log=False, nextitem=item.session))


def is_killed(mutant, items, probes):
    connections.close_all()
    if not (child := os.fork()):
        probes.active = mutant
        # By processor time, so that a busy machine kills no mutant.
        signal.setitimer(signal.ITIMER_VIRTUAL, 60)
        os._exit(not all(map(passes, items)))
    return os.waitpid(child, 0)[1] != 0


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    options, probes, tests_of, seconds = session.config.option, Probes(), defaultdict(list), {}
    for path in sorted(path for pattern in options.mutate for path in Path().glob(pattern)):
        add_probes(path, probes)
    # A test that commits would leave a killed mutant's rows behind.
    for item in (item for item in session.items if "transactional_db" not in item.fixturenames):
        probes.differed, began = set(), time.process_time()
        if passes(item):
            seconds[item] = time.process_time() - began
            for mutant in probes.differed:
                tests_of[mutant].append(item)
    print(f"\n{len(seconds)} tests passed, in {sum(seconds.values()):.0f} s.", flush=True)
    gc.freeze()
    earlier, tried, killed = options.mutants and options.mutants.read_text(), 0, 0
    for mutant, name in enumerate(probes.mutants):
        if not earlier or name in earlier:
            items = sorted(tests_of[mutant], key=seconds.get)[: options.tests_per_mutant]
            tried += 1
            if items and is_killed(mutant, items, probes):
                killed += 1
            else:
                print(
                    f"{name}: survived {len(items)} of the {len(tests_of[mutant])} tests that it bears on", flush=True
                )
    print(f"{killed} of {tried} mutants were killed.")
    return True

"""Lists of CPUs such as 0-3,^2,8, as Nova, libvirt and the kernel write them."""

import re
from collections.abc import Iterable
from itertools import groupby

MAX_CPUS = 4096
_RANGE = re.compile(r"(\^?)\s*([0-9]+)(?:\s*-\s*([0-9]+))?")


def parse(text: str, count: int = 2 * MAX_CPUS) -> set[int]:
    """Of CPUs below `count`. A list that starts with an exclusion starts from all of them."""
    chosen, excluded = set(range(count) if text.lstrip().startswith("^") else ()), set[int]()
    for item in filter(None, map(str.strip, text.split(","))):
        found = _RANGE.fullmatch(item)
        if not (found and int(found[2]) <= (last := int(found[3] or found[2])) < count):
            raise ValueError(f"'{item}' is not a CPU or a range of CPUs from 0 to {count - 1}.")
        (excluded if found[1] else chosen).update(range(int(found[2]), last + 1))
    return chosen - excluded


def spell(cpus: Iterable[int]) -> str:
    runs = ([cpu for _, cpu in run] for _, run in groupby(enumerate(sorted(set(cpus))), lambda at: at[1] - at[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)

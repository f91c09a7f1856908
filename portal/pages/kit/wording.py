"""Says an action's refusal in a form's own words: its labels, and times in the browser's zone."""

import re
from collections.abc import Iterator, Mapping

from portal.pages.kit.badges import local_times
from scheduler.errors import Refusal

_PARTS = {"allocation_ratio": "overcommit ratio", "body": ""}
# What the user typed is quoted in a message, and stays as it is.
_QUOTED_OR_FIELD = re.compile(r"'[^']*'|\b[a-z]+(?:_[a-z]+)+\b")
_ITEM_OF_A_LIST = re.compile(r"^\w+\.\d+: ")


def placed(refusal: Refusal, labels: Mapping[str, str]) -> Iterator[tuple[str | None, str]]:
    """Each problem, with the field that it belongs at, or None for the whole form."""
    message, homeless = _ITEM_OF_A_LIST.sub("", refusal.message), []
    for path, problems in refusal.errors.items():
        parts = path.split(".")
        start = next((index for index, part in enumerate(parts) if part in labels), None)
        for problem in problems:
            if start is None:
                homeless.append(_about(_spoken(parts).replace("_", " ").capitalize(), problem))
            else:
                yield parts[start], _reworded(_about(_spoken(parts[start + 1 :]), problem), labels)
    # Malformed input has no sentence of its own, only its paths and their problems.
    lists_paths = any(message.startswith(f"{path}: ") for path in refusal.errors)
    if homeless or not refusal.errors:
        yield None, _reworded(" ".join(homeless) if lists_paths else message, labels)


def _spoken(parts: list[str]) -> str:
    return " ".join(_PARTS.get(part, part) for part in parts if not part.isdigit()).strip()


def _about(subject: str, problem: str) -> str:
    return problem if subject in problem else f"{subject}: {problem}"


def _reworded(problem: str, labels: Mapping[str, str]) -> str:
    def label(found: re.Match[str]) -> str:
        return f"“{labels[found[0]].partition(' (')[0]}”" if found[0] in labels else found[0]

    return local_times(_QUOTED_OR_FIELD.sub(label, problem))

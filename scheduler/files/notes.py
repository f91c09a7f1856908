from itertools import islice

from scheduler.files.table import shorten

NAMES_IN_A_NOTE = 10
MAX_NOTES = 100


class Notes:
    """What an import says beside its counts. Rows with the same sentence share one note."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = {}

    def add(self, sentence: str, name: str) -> None:
        self._names.setdefault(sentence, {})[name] = None

    def sentences(self) -> list[str]:
        notes = []
        for sentence, names in islice(self._names.items(), MAX_NOTES):
            more = f" and {len(names) - NAMES_IN_A_NOTE:,} more" * (len(names) > NAMES_IN_A_NOTE)
            listed = ", ".join(shorten(name, 150) for name in islice(names, NAMES_IN_A_NOTE))
            notes.append(f"{sentence}: {listed}{more}.")
        return notes + [f"And {len(self._names) - MAX_NOTES:,} more notes."] * (len(self._names) > MAX_NOTES)

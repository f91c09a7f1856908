"""Binds a review to what was reviewed. It carries a seal of the values and of their impact, as that was shown."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from portal.pages.kit.access import PageRequest
from portal.pages.kit.digests import digest
from portal.pages.kit.submissions import Done
from scheduler.actions.accounting import searches
from scheduler.actions.accounting.ledger import Write

Describe = Callable[[Write], str]
"""Given a write whose change is made, returns HTML. The same change on the same state must give the same HTML."""
REVIEW_IS_NEW = "The values or their impact changed after the last review, so nothing was saved. Check this new one."


@dataclass(frozen=True)
class Review:
    html: str
    seal: str


class _NotAsReviewed(Exception):
    pass


@dataclass(frozen=True)
class Change:
    request: PageRequest
    save: Callable[[Write], Done]
    typed: object
    """The values that `save` works from."""
    back: str
    describe: Describe | None = None

    def review(self) -> Review:
        return searches.retrying(lambda: self.request.submission.write(self._review, dry_run=True))

    def _review(self, tx: Write) -> Review:
        self.save(tx)
        return self._review_of(tx)

    def commit(self, seal: str) -> Done | Review:
        """Saves it if it has no impact to describe, or just the one under `seal`. Otherwise gives the new review."""
        with suppress(_NotAsReviewed):
            return searches.retrying(lambda: self.request.submission.write(lambda tx: self._commit(tx, seal)))
        return self.review()

    def _commit(self, tx: Write, seal: str) -> Done:
        done = self.save(tx)
        if (now := self._review_of(tx)).html and now.seal != seal:
            raise _NotAsReviewed
        return self.request.submission.finish(tx, done, self.back)

    def _review_of(self, tx: Write) -> Review:
        if self.describe is None:
            return Review("", "")
        tx.settle()
        html = self.describe(tx)
        return Review(html, digest([self.typed, html]) if html else "")

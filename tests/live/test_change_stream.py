"""When a page is told of a new request. The tests stand in for the feed, and so say when each event comes."""

import asyncio

import pytest

from portal.live import consumers
from scheduler import events
from scheduler.actors import ADMIN, Actor
from scheduler.models import Event


class Page(consumers.ChangeStream):
    def __init__(self):
        self.actor, self.prefix, self.revision = Actor("admin", ADMIN), "", 0
        self._due, self._recheck, self.told = asyncio.Event(), False, []

    async def send_json(self, message):
        self.told.append(message)


class Feed(list):
    revision = property(len)

    def since(self, revision):
        return self[revision:]

    def add(self, key, type):
        self.append(Event(revision=len(self) + 1, key=key, type=type.name))


@pytest.fixture
def feed(monkeypatch):
    monkeypatch.setattr(consumers, "feed", feed := Feed())
    feed.add("request/web", events.REQUEST_CREATED)
    return feed


def told(meanwhile, patience):
    async def watch():
        page = Page()
        page.DECISION_SECONDS = patience
        sending = asyncio.create_task(page._catch_up())
        await asyncio.sleep(0)
        meanwhile(page)
        await asyncio.wait_for(sending, 30)
        return page.told

    return asyncio.run(watch())


def test_a_new_request_and_its_decision_are_one_message(feed):
    def decide(page):
        feed.add("request/web", events.REQUEST_STATUS)
        page.wake()

    assert told(decide, 3600) == [{"revision": 2, "keys": ["request/web"]}]


def test_a_new_request_is_told_although_no_worker_decides_it(feed):
    assert told(lambda page: None, 0.01) == [{"revision": 1, "keys": ["request/web"]}]


def test_other_news_does_not_wait(feed):
    feed.add("request/web", events.REQUEST_STATUS)
    assert told(lambda page: None, 3600) == [{"revision": 2, "keys": ["request/web"]}]


def test_nothing_from_after_a_change_of_access_joins_the_message(feed):
    def lose_access(page):
        feed.add("request/later", events.REQUEST_CREATED)
        page.wake(recheck_access=True)

    assert told(lose_access, 3600) == [{"revision": 1, "keys": ["request/web"]}]

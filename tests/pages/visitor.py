"""Reads pages and sends their forms through Django's test client, as a browser without scripts would."""

import re
from html import unescape
from html.parser import HTMLParser

from django.test import Client

from portal.accounts.models import User


class _Controls(HTMLParser):
    """What the POST form of a page would send if it were left as it is."""

    def __init__(self, html):
        super().__init__()
        self.values, self.inside, self.select, self.textarea = {}, False, None, None
        self.feed(re.sub(r"<template.*?</template>", "", html, flags=re.DOTALL))

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag == "form":
            self.inside = "novalidate" in attrs
        elif not self.inside:
            return
        elif tag == "input" and (attrs.get("type") != "checkbox" or "checked" in attrs):
            default = "on" if attrs.get("type") == "checkbox" else ""
            self.values.setdefault(attrs["name"], []).append(attrs.get("value", default))
        elif tag == "select":
            self.select = attrs["name"]
        elif tag == "option" and self.select and ("selected" in attrs or self.select not in self.values):
            self.values[self.select] = [attrs["value"]]
        elif tag == "textarea":
            self.textarea = attrs["name"]

    def handle_data(self, data):
        if self.textarea:
            self.values[self.textarea] = [data.strip()]

    def handle_endtag(self, tag):
        self.textarea = None
        if tag == "select":
            self.select = None


def _words(html):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", html)).split())


class Page:
    def __init__(self, visitor, url, response):
        self.visitor, self.response = visitor, response
        self.url = response.redirect_chain[-1][0] if response.redirect_chain else url
        self.saved = bool(response.redirect_chain)
        self.html = response.content.decode()
        self.text = _words(self.html)

    @property
    def rows(self):
        """The text of each cell of the page's list, without the ticks."""
        body = self.html.partition('id="results"')[2].partition("<tbody>")[2].partition("</tbody>")[0]
        cells = r'<td class="(?!pick)[^"]*">(.*?)</td>'
        return [[_words(cell) for cell in re.findall(cells, row)] for row in body.split("</tr>")[:-1]]

    @property
    def names(self):
        return [row[0] for row in self.rows]

    @property
    def values(self):
        return _Controls(self.html).values

    def error(self, field):
        return _words(re.search(rf'id="id_{field}_error".*?</div></div>', self.html, re.DOTALL)[0].partition(">")[2])

    def submit(self, **changes):
        return self.visitor.post(self.url, self.filled(**changes))

    def filled(self, **changes):
        """A dict fills a field of rows; its values may be tuples for more columns."""
        values = self.values
        for name, value in changes.items():
            if isinstance(value, dict):
                rows = [(key, *cells) if isinstance(cells, tuple) else (key, cells) for key, cells in value.items()]
                values = {key: each for key, each in values.items() if not key.startswith(f"{name}-")}
                values |= {f"{name}-{index}": list(column) for index, column in enumerate(zip(*rows, strict=True))}
            else:
                values[name] = value
        return values


class Visitor:
    def __init__(self, user):
        self.client = Client()
        self.client.force_login(User.objects.get(name=user), "django.contrib.auth.backends.ModelBackend")

    def _page(self, url, response, expect):
        assert response.status_code == expect, (url, response.status_code, _words(response.content.decode())[-500:])
        return Page(self, url, response)

    def get(self, url, expect=200, **headers):
        return self._page(url, self.client.get(url, follow=True, headers=headers), expect)

    def post(self, url, values, expect=200, **headers):
        return self._page(url, self.client.post(url, values, follow=True, headers=headers), expect)

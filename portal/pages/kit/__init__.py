"""What pages are built from. docs/portal.md shows how to add one."""

from portal.pages.kit import badges, marks
from portal.pages.kit.access import PageRequest, admins, everyone, fleet_viewers, managers, members, page
from portal.pages.kit.badges import Button, url
from portal.pages.kit.editors import Editor, described
from portal.pages.kit.fields import AmountsField, NamesField, PairsField, Suggest, TimeField
from portal.pages.kit.forms import PageForm, form_view
from portal.pages.kit.listings import Bulk, Column, Filter, Listing, name_column
from portal.pages.kit.lists import list_view
from portal.pages.kit.submissions import Done

__all__ = [
    "AmountsField",
    "Bulk",
    "Button",
    "Column",
    "Done",
    "Editor",
    "Filter",
    "Listing",
    "NamesField",
    "PageForm",
    "PageRequest",
    "PairsField",
    "Suggest",
    "TimeField",
    "admins",
    "badges",
    "described",
    "everyone",
    "fleet_viewers",
    "form_view",
    "list_view",
    "managers",
    "marks",
    "members",
    "name_column",
    "page",
    "url",
]

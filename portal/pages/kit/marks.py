"""The released name of `badges`."""

from portal.pages.kit.badges import *  # noqa: F403

"""Finds the snapshot or backup that an interrupted delete had begun.

A resource with ``deletion_policy: Snapshot`` is copied before it is deleted.
Heat 18 to 27 keep the copy's ID only in memory.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable

from heat_fixes import action_context, resource_data
from heat_fixes.resources.base import PluginResource


def begun_earlier(
    resource: PluginResource, listed: Callable[[], dict[str, bool]]
) -> str | None:
    """The ID of this delete's copy, or None if one is still to be asked for.

    ``listed`` gives the object's copies, each with whether it is unfinished.
    """
    if resource.resumed:
        return find(resource, listed)
    # Only a search depends on it, and can do without.
    with contextlib.suppress(Exception), action_context.without_retries():
        resource.data_set(resource_data.COPIES_BEFORE, json.dumps([*listed()]))
    return None


def find(
    resource: PluginResource, listed: Callable[[], dict[str, bool]]
) -> str | None:
    """The ID of a copy that has appeared since this delete began, if any."""
    before = resource.data().get(resource_data.COPIES_BEFORE)
    with action_context.assuming_nothing():
        copies = listed()
    if before is None:  # a finished one may be from long ago
        before = json.dumps([key for key in copies if not copies[key]])
        resource.data_set(resource_data.COPIES_BEFORE, before)
    return min(copies.keys() - json.loads(before), default=None)

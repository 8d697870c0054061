"""Finds the image or backup that an interrupted delete had begun.

Heat copies a resource that has ``deletion_policy: Snapshot`` before deleting
it. Heat 18 to 27 keep the copy's ID only in memory. The plugin stores the IDs
of the copies that existed before, and can so tell which copy is new.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable

from heat_fixes import action_context, resource_data
from heat_fixes.resources.base import PluginResource

# Returns the IDs of an object's copies, each with whether it is unfinished.
ListCopies = Callable[[], dict[str, bool]]


def begun_earlier(
    resource: PluginResource, list_copies: ListCopies
) -> str | None:
    """Return the ID of the copy that a resumed delete had begun, if any.

    None means that the caller is to ask for a copy. In a delete that is not
    resumed, this stores the IDs of the existing copies for a later ``find``.
    """
    if resource.resumed:
        return find(resource, list_copies)
    # An error must not fail the delete, and find() can do without the list.
    with contextlib.suppress(Exception), action_context.without_retries():
        copy_ids = list(list_copies())
        resource.data_set(resource_data.COPIES_BEFORE, json.dumps(copy_ids))
    return None


def find(resource: PluginResource, list_copies: ListCopies) -> str | None:
    """Return the ID of a copy that has appeared since the delete began."""
    before = resource.data().get(resource_data.COPIES_BEFORE)
    with action_context.assuming_nothing():
        copies = list_copies()
    if before is None:
        # With no stored list, a finished copy may be from long ago.
        before = json.dumps([key for key in copies if not copies[key]])
        resource.data_set(resource_data.COPIES_BEFORE, before)
    return min(copies.keys() - json.loads(before), default=None)

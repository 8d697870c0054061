"""The keys of the resource data that the plugin writes, and their lifetimes.

The journal's key is in ``clients/journal.py``. Stored stacks hold these keys,
so their names and meanings may not change. Heat removes all of a resource's
data with the resource.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from heat.common import exception
from heat.engine import resource
from heat.objects import resource as resources

from heat_fixes.clients import database

# These last for one action. Only a resume of that action may read them.

# The snapshots or backups that existed before a delete made its own, as JSON.
COPIES_BEFORE = 'heat_fixes_copies_before_1'
# The servers and devices that a volume is taken from for an update, as JSON.
DETACHED_FROM = 'heat_fixes_detached_from_1'
# Present on a resource that is waiting for the rest of its stack.
WAITING = 'heat_fixes_waiting'
_FOR_ONE_ACTION = COPIES_BEFORE, DETACHED_FROM, WAITING

# This lasts until the resource is deleted, or an update keeps it.

# The server whose delete is to free a volume that would not detach.
FREED_BY = 'heat_fixes_freed_by'

# Each of these has an end of its own.

# A snapshot's image or backup has been asked for. Until the reply has come.
COPYING = 'heat_fixes_copying'
# The service may hold an object whose ID we lack. Until that is settled.
CREATING = 'heat_fixes_creating'
# Keystone may hold a user whose ID we lack. Until Heat has stored the ID.
CREATING_USER = 'heat_fixes_creating_user'
# What a server has given up for its replacement, as JSON. Until it is back.
HANDOVER = 'heat_fixes_handover_1'
# An attachment's new server. Until Heat has stored the new properties.
MOVING_TO = 'heat_fixes_moving_to'
# The user who has asked that the object be left alone. Until that is undone.
RETAIN = 'heat_fixes_retain'
# Release 1.1.0 booted the server without delete_on_termination. Until it is
# set; see volume_handover.py.
SPARING = 'heat_fixes_sparing'
# The resource was suspended when it was checked. Until it is resumed.
SUSPENDED = 'heat_fixes_suspended'
# The traversal that last began to update the resource, or to roll it back.
# Until one succeeds.
TRAVERSAL = 'heat_fixes_traversal'

# These last as long as the resource.

# The user whose key pair it is.
KEY_OWNER = 'heat_fixes_key_owner'
# The ID of the pool or L7 policy that the template gave by name.
PARENT = 'heat_fixes_parent'
# The engine that last began to scale a group.
SCALING_ENGINE = 'heat_fixes_scaling_engine'


@database.retried
def clear(rsrc: resource.Resource, *prefixes: str) -> None:
    """Remove the keys that start with any of these."""
    for key in [key for key in rsrc.data() if key.startswith(prefixes)]:
        rsrc.data_delete(key)


@database.retried
def written_at(rsrc: resource.Resource, key: str) -> float:
    """When a key was last set, in seconds since the epoch."""
    row = resources.Resource.get_obj(rsrc.context, rsrc.id, refresh=True)
    (item,) = (each for each in row.data if each.key == key)
    return (item.updated_at or item.created_at).timestamp()


class DataMixin(resource.Resource):
    """Keeps a resource's data through an outage, and ends its lifetimes."""

    resumed = False  # the handler has been begun by an engine that died

    @database.retried
    def data(self) -> dict[str, str]:
        return super().data()

    @database.retried
    def data_set(self, *args: Any, **kwargs: Any) -> None:
        super().data_set(*args, **kwargs)

    @database.retried
    def data_delete(self, key: str) -> bool:
        return super().data_delete(key)

    @contextlib.contextmanager
    def _action_recorder(
        self, action: str, *args: Any, **kwargs: Any
    ) -> Iterator[None]:
        """Heat holds the resource's lock within this."""
        self._clear_stale(action)
        try:
            with super()._action_recorder(action, *args, **kwargs):
                if action == self.UPDATE or not self.stack.convergence:
                    self._data = None  # others may have written since the load
                yield
        except BaseException as error:
            if not isinstance(error, exception.UpdateInProgress):
                clear(self, *_FOR_ONE_ACTION)
            raise
        clear(self, *_FOR_ONE_ACTION)

    def _persist_update_no_change(self, *args: Any, **kwargs: Any) -> None:
        self._clear_stale(self.UPDATE)
        super()._persist_update_no_change(*args, **kwargs)

    def _clear_stale(self, action: str) -> None:
        """An engine that has died, or an older one, may have left some."""
        if not (self.resumed or self.status == self.IN_PROGRESS):
            clear(self, *_FOR_ONE_ACTION)
        if action == self.UPDATE:
            clear(self, FREED_BY)

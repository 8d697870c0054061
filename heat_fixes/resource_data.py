"""The keys of the resource data that the plugin writes, and their lifetimes.

The journal's key is in ``clients/journal.py``. Stored stacks hold these keys,
so their names and meanings may not change. Heat removes all of a resource's
data with the resource.
"""

from heat.engine import resource
from heat.objects import resource as resources

from heat_fixes import database

# These last for one action. Only a resume of that action may read them.

# The snapshots or backups that existed before a delete made its own, as JSON.
COPIES_BEFORE = 'heat_fixes_copies_before_1'
# The servers and devices that a volume is taken from for an update, as JSON.
DETACHED_FROM = 'heat_fixes_detached_from_1'
# Present on a resource that is waiting for the rest of its stack.
WAITING = 'heat_fixes_waiting'
FOR_ONE_ACTION = COPIES_BEFORE, DETACHED_FROM, WAITING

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
TERMINATION_DEFERRED = 'heat_fixes_sparing'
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


# Another format gets another key, which older engines then leave alone.
JOURNAL = 'heat_fixes_journal_1'

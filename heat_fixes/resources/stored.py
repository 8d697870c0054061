"""The keys of all the resource data that the plugin writes.

The journal's is in ``clients/journal.py``. Stored stacks hold these, so their
names and meanings may not change.
"""

# Present while the service may hold an object whose ID we lack.
CREATING = 'heat_fixes_creating'
# Present while Keystone may hold a user whose ID we lack.
CREATING_USER = 'heat_fixes_creating_user'
# The servers and devices that a volume is taken from for an update, as JSON.
DETACHED_FROM = 'heat_fixes_detached_from_1'
# The server whose delete is to free a volume that would not detach.
FREED_BY = 'heat_fixes_freed_by'
# What a server has given up for its replacement, as JSON; see handover.py.
HANDOVER = 'heat_fixes_handover_1'
# The user whose key pair it is.
KEY_OWNER = 'heat_fixes_key_owner'
# An attachment's new server. Heat stores new properties only on success.
MOVING_TO = 'heat_fixes_moving_to'
# The ID of the pool or L7 policy that the template gave by name.
PARENT = 'heat_fixes_parent'
# The user who has asked that the resource's object be left alone.
RETAIN = 'heat_fixes_retain'
# The engine that last began to scale a group.
SCALING_ENGINE = 'heat_fixes_scaling_engine'
# Present while a server's volumes have yet to get delete_on_termination.
SPARING = 'heat_fixes_sparing'
# Present on a resource that was suspended when it was checked.
SUSPENDED = 'heat_fixes_suspended'
# Present on a resource that has waited for the rest of its stack.
WAITING = 'heat_fixes_waiting'

"""The keys of all the resource data that the plugin writes.

The journal's is in ``clients/journal.py``. Stored stacks hold these, so their
names and meanings may not change.
"""

# Present while the service may hold a volume or server whose ID we lack.
CREATING = 'heat_fixes_creating'
# Present while Keystone may hold a user whose ID we lack.
CREATING_USER = 'heat_fixes_creating_user'
# An attachment's new server. Heat stores new properties only on success.
MOVING_TO = 'heat_fixes_moving_to'
# The ID of the pool or L7 policy that the template gave by name.
PARENT = 'heat_fixes_parent'
# Present on a volume whose delete has waited for a server's.
WAITING = 'heat_fixes_waiting'

"""The keys that the plugin stores in Heat's ``resource_data`` table.

Stored stacks hold these keys, and engines of other releases read them, so a
key's name and format may never change. A new format gets a new key, which
older engines ignore. That is why some keys end in a version number.

Heat removes all of a resource's data with the resource. "Cleared" below says
what removes a key before then. A flag is a key whose value is always "true".
Paths are relative to this package.

Leftovers and the saved context of an operation are not resource data. For
those, see ``follow_ups/store.py`` and ``engine/db.py``.
"""

from heat.engine.resource import Resource
from heat.objects import resource as resource_objects

from heat_fixes import database

# Keys that last for one action on the resource
#
# Cleared: all three by resources/base.py when the action ends. If the engine
#   dies first, they are kept for a resume of that action, and are cleared
#   when any other action begins.

# Holds: a JSON list of the IDs of the images or backups that an object had
#   before its delete asked for a last one, by "deletion_policy: Snapshot".
# Written and read: by resources/final_snapshot.py, to recognize the new image
#   or backup after a lost reply or in a resumed delete.
COPIES_BEFORE = 'heat_fixes_copies_before_1'

# Holds: a JSON map from server ID to device, for the attachments that a
#   volume's update removes and has to restore.
# Written: by resources/cinder/update.py, before it detaches the volume.
# Read: by the same module, in a resumed update.
DETACHED_FROM = 'heat_fixes_detached_from_1'

# Holds: a flag, on a resource that is IN_PROGRESS only because it waits for
#   the rest of its stack.
# Written: by resources/ownership.py.
# Read: by that module and resources/floating_ips.py, so that two waiting
#   resources do not each take the other for work that is worth waiting for.
WAITING = 'heat_fixes_waiting'

FOR_ONE_ACTION = COPIES_BEFORE, DETACHED_FROM, WAITING

# Keys about creates whose result may be unknown

# Holds: the resource's journal, which is a JSON list of the create requests
#   that it has sent. An empty list says that a create has made nothing.
# Written: by clients/recovery/journal.py, before each create request is sent.
# Read: by the same module, for the resource's later actions. These check
#   whether it exists: resources/recovery/journaled.py,
#   engine/core/operations.py and engine/resume/continuation.py.
# Cleared: by clients/recovery/journal.py, once every request is accounted for
#   and every marker is removed; and by resources/recovery/journaled.py after
#   an adopt, whose data comes from the user.
JOURNAL = 'heat_fixes_journal_1'

# Holds: a flag, which says that a service may have made an object whose ID
#   Heat has not stored.
# Written: for a type that the plugin does not replace, before a create sends a
#   request that is unsafe to repeat. engine/resume/fencing.py does so in a
#   convergence stack, and engine/core/operations.py in a legacy stack.
#   resources/recovery/journaled.py also writes it when the create of a volume
#   or a server ends with entries in its journal, because an engine of release
#   1.0.0 reads this key and no journal.
# Read: by engine/resume/continuation.py, which does not repeat such a create;
#   and in a delete, by resources/recovery/journaled.py, which searches for the
#   object, and resources/recovery/unanswered.py, which reports it.
# Cleared: by its writer when the create ends. A volume or a server keeps it
#   until its journal has no entries.
CREATING = 'heat_fixes_creating'

# Holds: a flag, which says that Keystone may have made the resource's user in
#   the stack domain, and that Heat has not stored the user's ID.
# Written: by engine/create_recovery/stack_domain.py, before the request.
# Read: by the same module in a delete, which then finds the user by name.
# Cleared: by the same module, once Heat has stored the ID.
CREATING_USER = 'heat_fixes_creating_user'

# Holds: a flag, which says that a stack snapshot is asking for an image or a
#   backup of the resource.
# Written: by resources/stack_snapshots.py, before Heat's snapshot handler.
# Read: by the same module in a later action. If the flag is still there, the
#   engine died, and the image or backup is reported as possibly left.
# Cleared: by the same module, when the snapshot handler returns or raises.
COPYING = 'heat_fixes_copying'

# Keys about updates

# Holds: a JSON record, on a server that is being replaced, of the ports and
#   floating IPs that it gives up for its replacement. Release 1.1.0 listed
#   volumes there too.
# Written: by resources/nova/handover.py, when the replace begins and before
#   each port is taken.
# Read: by handover.py, replace.py and volume_handover.py in resources/nova, to
#   give everything back if the replace fails or is undone.
# Cleared: by resources/nova/handover.py, once the server has its ports back.
HANDOVER = 'heat_fixes_handover_1'

# Holds: a JSON record, on a server, of a change of its "networks" that has not
#   been completed: each entry with its port, and the ports that were touched.
# Written: by resources/nova/networks.py, before each port is detached or
#   attached.
# Read: by the same module, in a later update or a rollback.
# Cleared: by the same module, once Heat has stored the new properties.
NETWORK_CHANGE = 'heat_fixes_network_change_1'

# Holds: the ID of the server to which an update moves a volume attachment.
#   Until the update succeeds, Heat's stored properties name the old server.
# Written: by resources/cinder/attachment.py, before it asks for the attach.
# Read: by the same module, to tell which server has the volume.
# Cleared: by the same module, once Heat has stored the new properties.
MOVING_TO = 'heat_fixes_moving_to'

# Holds: a flag, on a server that release 1.1.0 booted without the
#   delete_on_termination that its template asks for.
# Written: only by release 1.1.0.
# Read: by replace.py and volume_handover.py in resources/nova.
# Cleared: by resources/nova/volume_handover.py, once it has set
#   delete_on_termination, or has reported the volumes for which it could not.
TERMINATION_DEFERRED = 'heat_fixes_sparing'

# Holds: the ID of the traversal that last locked the resource for an update or
#   a rollback. A traversal is one run of a convergence stack's operation.
# Written: by engine/resume/fencing.py, before the lock is taken.
# Read: by continuation.py and fencing.py in engine/resume, to tell this
#   traversal's work on the resource from an earlier traversal's.
# Cleared: by engine/resume/fencing.py, when the work on the resource succeeds
#   or Heat decides to replace the resource.
TRAVERSAL = 'heat_fixes_traversal'

# Holds: a flag, which says that the resource was suspended when a stack check
#   overwrote its state.
# Written: by engine/updates/suspension.py, before the check.
# Read: by the same module, to let Heat resume the suspended resource.
# Cleared: by the same module, when the resource is resumed, or is checked
#   after some other action.
SUSPENDED = 'heat_fixes_suspended'

# Keys about deletes

# Holds: on a volume that would not detach, the ID of the server whose delete
#   is expected to free it.
# Written: by resources/cinder/left_to_server.py, in the attachment's delete.
# Read: by volume.py and left_to_server.py in resources/cinder, in the volume's
#   delete, which waits for that server.
# Cleared: by resources/base.py, when an update keeps the volume.
FREED_BY = 'heat_fixes_freed_by'

# Holds: the ID of the user who has asked that a delete leave the resource's
#   object alone.
# Written: by engine/blockers/retain.py, for "openstack stack resource retain".
# Read: by resources/retained.py, which skips the delete, and by
#   resources/ownership.py.
# Cleared: by engine/blockers/retain.py, if a user withdraws the request.
RETAIN = 'heat_fixes_retain'

# Keys that last as long as the resource, and are never cleared

# Holds: the ID of the user who owns a key pair, or '' if it was not known.
# Written: by resources/nova/keypair.py, in the create and before a replace.
# Read: by the same module, to delete the owner's key pair and not the
#   caller's; and by resources/leftovers.py, to report the owner.
KEY_OWNER = 'heat_fixes_key_owner'

# Holds: the ID of a member's pool or of an L7 rule's policy, if the template
#   gave that parent by name. The name may later lead elsewhere, or nowhere.
# Written: by resources/octavia/types.py, in the create.
# Read: by the same module, in the delete, and by
#   resources/recovery/journaled.py.
PARENT = 'heat_fixes_parent'

# Holds: the ID of the engine that last began to scale an autoscaling group.
# Written: by engine/hangs/scaling.py, when scaling begins.
# Read: by the same module, which resets Heat's "scaling_in_progress" flag if
#   that engine has stopped.
SCALING_ENGINE = 'heat_fixes_scaling_engine'


@database.retried
def clear(resource: Resource, *keys: str) -> None:
    """Remove those of the given keys that a resource has."""
    for key in keys:
        if key in resource.data():
            resource.data_delete(key)


@database.retried
def written_at(resource: Resource, key: str) -> float:
    """Return when a key was last set, in seconds since the epoch.

    Raise ValueError if the resource does not have the key.
    """
    row = resource_objects.Resource.get_obj(
        resource.context, resource.id, refresh=True
    )
    (stored,) = (item for item in row.data if item.key == key)
    return (stored.updated_at or stored.created_at).timestamp()

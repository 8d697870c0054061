"""The type ``OS::Nova::KeyPair``.

A key pair's ID is its name, and Nova looks that name up among the caller's key
pairs. If someone other than its owner deletes the stack, Heat 18 to 27
therefore leave the key pair. They also delete that person's own key pair, if
it has the same name. This type stores the owner, and deletes only the owner's
key pair.
"""

from __future__ import annotations

from collections.abc import Callable

from heat.engine.resources.openstack.nova import keypair
from heat.objects import stack as stack_objects
from heat.objects.resource import Resource as ResourceRow
from novaclient import exceptions as nova_errors
from oslo_utils import timeutils

from heat_fixes import features, resource_data
from heat_fixes.clients.auth import trusts
from heat_fixes.follow_ups import record
from heat_fixes.kinds import nova as kinds
from heat_fixes.resources import leftovers, ownership
from heat_fixes.resources.overrides import overrides
from heat_fixes.resources.recovery import journaled
from heat_fixes.text import sanitize


class KeyPair(journaled.JournaledResource, keypair.KeyPair):
    """The plugin's ``OS::Nova::KeyPair``."""

    creates = (kinds.KEY_PAIR,)

    @overrides(features.DELETE_CLEANUP)
    def handle_create(self) -> None:
        """Store the ID of the user who will own the key pair, then create."""
        owner_id = self.properties[self.USER] or self._caller_id()
        self.data_set(resource_data.KEY_OWNER, owner_id or '')
        super().handle_create()

    @overrides(features.DELETE_CLEANUP)
    def handle_delete(self) -> str | None:
        """Delete the owner's key pair, unless a replacement has its name."""
        if self.resource_id is None or self._has_been_replaced():
            return None
        return self._delete_owners_key(super().handle_delete)

    @overrides(features.DELETE_CLEANUP)
    def prepare_for_replace(self) -> None:
        """Delete the owner's key pair, to free its name for a replacement."""
        if self.resource_id is not None:
            # Finding the owner may need the key pair, so store the owner now.
            if owner_id := self._owner_id():
                self.data_set(resource_data.KEY_OWNER, owner_id)
            self._delete_owners_key(super().prepare_for_replace)

    def _delete_owners_key(
        self, delete_callers_key: Callable[[], str | None]
    ) -> str | None:
        """Delete the key pair, or record it if the caller may not do that.

        ``delete_callers_key`` is Heat's method, which is right if the caller
        is the owner. Its result is then returned.
        """
        owner_id = self._owner_id()
        if owner_id == self._caller_id():
            return delete_callers_key()
        why = 'It has gone, or is not yours'
        if owner_id:
            try:
                with self.client_plugin().ignore_not_found:
                    self.client().keypairs.delete(self.resource_id, owner_id)
                return None
            except nova_errors.Forbidden:
                why = f'It belongs to user {sanitize(owner_id)}'
        leftovers.record(self, record.LEFT_BEHIND, self.resource_id, why)
        return None

    def _caller_id(self) -> str:
        return trusts.user_of(self.context)

    def _owner_id(self) -> str | None:
        """Return the ID of the key pair's owner, or None if it is not known.

        Stock Heat stores no owner. The caller then counts as the owner if the
        caller created the stack, or has a key pair that fits the resource.
        """
        if resource_data.KEY_OWNER in self.data():
            return self.data()[resource_data.KEY_OWNER] or self._caller_id()
        if self.properties[self.USER]:
            return self.properties[self.USER]
        stack = stack_objects.Stack.get_by_id(self.context, self.stack.id)
        if stack.username and self.context.username:
            if stack.username == self.context.username:
                return self._caller_id()
            if not self.properties[self.PUBLIC_KEY]:
                return None
        return self._caller_id() if self._callers_key_fits() else None

    def _callers_key_fits(self) -> bool:
        """Return whether the caller has a key pair that fits the resource.

        The key pair must have the template's public key. If the template has
        none, the key pair must be about as old as the resource.
        """
        with self.client_plugin().ignore_not_found:
            found = self.client().keypairs.get(self.resource_id)
            if public_key := self.properties[self.PUBLIC_KEY]:
                # Compare the key's type and data, but not its comment.
                return public_key.split()[:2] == found.public_key.split()[:2]
            created_at = timeutils.parse_isotime(found.created_at)
            apart = timeutils.normalize_time(created_at) - self.created_time
            return abs(apart.total_seconds()) < self.stack.timeout_secs()
        return False

    def _has_been_replaced(self) -> bool:
        """Return whether the name leads to a replacement's key pair."""
        if self.stack.convergence and not self.replaced_by:
            return False
        return any(
            self._is_replacement(row) and self._may_have_same_owner(row)
            for row in ownership.holders(self, self.resource_id)
        )

    def _is_replacement(self, row: ResourceRow) -> bool:
        if self.stack.convergence:
            return row.id == self.replaced_by
        return row.id > self.id  # a legacy stack does not link a replacement

    def _may_have_same_owner(self, row: ResourceRow) -> bool:
        owner_id = ownership.row_data(row, resource_data.KEY_OWNER)
        return owner_id in (None, self._owner_id())


TYPES = {'OS::Nova::KeyPair': KeyPair}

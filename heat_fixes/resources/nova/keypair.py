"""Nova's types other than the server."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from heat.engine.resources.openstack.nova import keypair
from heat.objects import stack as stacks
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
    """Nova finds a key pair by its name among the caller's.

    So Heat 18 to 27 leave it if someone else deletes the stack, and delete
    that person's key pair if it has the same name.
    """

    creates = (kinds.KEY_PAIR,)

    @overrides(features.DELETE_CLEANUP)
    def handle_create(self) -> None:
        owner = self.properties[self.USER] or self._caller()
        self.data_set(resource_data.KEY_OWNER, owner or '')
        super().handle_create()

    @overrides(features.DELETE_CLEANUP)
    def handle_delete(self) -> Any:
        if self.resource_id is None or self._has_been_replaced():
            return None
        return self._delete(super().handle_delete)

    @overrides(features.DELETE_CLEANUP)
    def prepare_for_replace(self) -> None:
        if self.resource_id is not None:
            if owner := self._owner():  # while the key is there to tell
                self.data_set(resource_data.KEY_OWNER, owner)
            self._delete(super().prepare_for_replace)

    def _caller(self) -> str:
        return trusts.user_of(self.context)

    def _owner(self) -> str | None:
        """None if the caller has no key pair that can be the stack's."""
        if resource_data.KEY_OWNER in self.data():
            return self.data()[resource_data.KEY_OWNER] or self._caller()
        if self.properties[self.USER]:
            return self.properties[self.USER]
        creator = stacks.Stack.get_by_id(self.context, self.stack.id).username
        if creator and self.context.username:
            if creator == self.context.username:
                return self._caller()
            if not self.properties[self.PUBLIC_KEY]:
                return None
        with self.client_plugin().ignore_not_found:
            theirs = self.client().keypairs.get(self.resource_id)
            given = self.properties[self.PUBLIC_KEY]
            if given:
                same = given.split()[:2] == theirs.public_key.split()[:2]
            else:
                made = timeutils.parse_isotime(theirs.created_at)
                apart = timeutils.normalize_time(made) - self.created_time
                same = abs(apart.total_seconds()) < self.stack.timeout_secs()
            return self._caller() if same else None
        return None

    def _has_been_replaced(self) -> bool:
        """If so the name now leads to its replacement's key pair."""
        is_legacy = not self.stack.convergence  # which links no replacement
        return bool(self.replaced_by or is_legacy) and any(
            (row.id > self.id if is_legacy else row.id == self.replaced_by)
            and ownership.data(row, resource_data.KEY_OWNER)
            in (None, self._owner())
            for row in ownership.holders(self, self.resource_id)
        )

    def _delete(self, as_the_caller: Callable[[], Any]) -> Any:
        owner = self._owner()
        if owner == self._caller():
            return as_the_caller()
        why = 'It has gone, or is not yours'
        if owner:
            try:
                with self.client_plugin().ignore_not_found:
                    self.client().keypairs.delete(self.resource_id, owner)
                return None
            except nova_errors.Forbidden:
                why = f'It belongs to user {sanitize(owner)}'
        leftovers.record(self, record.LEFT_BEHIND, self.resource_id, why)
        return None


TYPES = {'OS::Nova::KeyPair': KeyPair}

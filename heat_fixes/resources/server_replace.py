"""Where a server's replace, and the way back from one, meet Heat."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Generator, Sequence
from typing import Any

import requests
from heat.common import exception
from heat.engine import resource, scheduler
from heat.objects import stack as stacks
from heat.rpc.listener_client import EngineListenerClient

from heat_fixes import errors
from heat_fixes.clients import operation
from heat_fixes.resources import base, handover, ownership, stored

_CHANGES_DELETE_ON_TERMINATION = '2.85'
# The old server's ports use up the subnet or the quota.
_NO_ROOM = re.compile(
    'allocate the network|No more IP|No fixed IP|number of ports|'
    'Quota exceeded.*port'
)

_Task = Generator[Any, None, None]


class ReplaceMixin(base.ManagedMixin):
    _sparing: Sequence[str] = ()
    _unwanted: Collection[str] = ()
    _has_made_room = False

    def prepare_for_replace(self) -> None:
        if self.resource_id is not None:
            self._block_on(handover.Handover(self).begin())

    def restore_prev_rsrc(self, convergence: bool = False) -> None:
        previous = self
        if not convergence:
            backup = self.stack._backup_stack()  # which nothing else holds
            previous = backup.resources.get(self.name)
        if previous is None or stored.HANDOVER not in previous.data():
            super().restore_prev_rsrc(convergence)  # after stock Heat's
        elif not convergence:  # where no update of the old server follows
            self._block_on(handover.Handover(previous).undo([self]))

    def _block_on(self, task: _Task) -> None:
        with operation.running(operation.Scope(self)):
            scheduler.TaskRunner(lambda: (yield from task))(
                timeout=self.stack.timeout_secs()
            )

    def _needs_update(
        self,
        after: Any,
        before: Any,
        after_props: Any,
        before_props: Any,
        *args: Any,
        **kwargs: Any,
    ) -> bool:
        """Heat would call a server that it goes back to unchanged."""
        needed = super()._needs_update(
            after, before, after_props, before_props, *args, **kwargs
        )
        if stored.HANDOVER not in self.data():
            is_sparing = stored.SPARING in self.data()
            return needed or (is_sparing and self._allows('update'))
        had, wanted = (
            handover.named_in(each[self.NETWORKS])
            for each in (before_props, after_props)
        )
        self._unwanted = had - wanted
        return True

    def _allows(self, action: str) -> bool:
        registry = self.stack.env.registry
        return action not in registry.get_rsrc_restricted_actions(self.name)

    def _before(self, action: str) -> _Task:
        yield from super()._before(action)
        if action == self.UPDATE and stored.HANDOVER in self.data():
            yield from self._await_rivals()
            given_up = handover.Handover(self)
            if not given_up.stands():
                raise resource.UpdateReplace(self.name)
            yield from given_up.undo(handover.relatives(self), self._unwanted)
        elif action == self.CREATE and self.replaces:
            yield from self._await_rivals()
            networks = self.properties[self.NETWORKS] or ()
            # A rollback would leave the volumes on a server that it retains.
            kept = self.t.deletion_policy() == self.t.RETAIN
            given = list(handover.volumes_in(self.properties))
            if kept and self.stack.action != self.stack.ROLLBACK:
                given = []
            others = handover.relatives(self)
            for other in others:  # which stock Heat may have prepared
                if other.replaced_by and stored.HANDOVER not in other.data():
                    yield from handover.Handover(other).begin()
            yield from handover.take(self, others, networks, given)
        if action == self.UPDATE and stored.SPARING in self.data():
            self._stop_sparing()

    def _is_superseded(self) -> bool:
        stack = stacks.Stack.get_by_id(
            self.context, self.stack.id, eager_load=False
        )
        return stack.current_traversal != self.stack.current_traversal

    def _await_rivals(self) -> _Task:
        """A cancel stops neither a new server's create nor its retries."""
        while self.stack.convergence:
            if self._is_superseded():
                raise errors.Blocked('A newer operation has begun.')
            if not self._rival_is_being_made():
                return
            operation.current().waiting('for the new server to be made')
            yield

    def _rival_is_being_made(self) -> bool:
        rows = ownership.find(self, name=self.name, stack_id=self.stack.id)
        return any(
            (row.action, row.status) == (self.CREATE, self.IN_PROGRESS)
            and row.engine_id
            and EngineListenerClient(row.engine_id).is_alive(self.context)
            for row in rows
        )

    def _spare_for_relatives(self) -> _Task:
        """A rollback deletes the new server while it goes back to the old."""
        if self.resource_id is None:
            return
        if self.stack.action == self.stack.DELETE:
            if stored.SPARING in self.data():
                self._stop_sparing(lent=self._volumes_of_relatives())
            return
        doomed = set(self._spared())
        if doomed and not ownership.is_rolling_back(self):
            doomed &= self._volumes_of_relatives()
        yield from handover.Handover(self).spare(doomed)

    def _volumes_of_relatives(self) -> set[str]:
        return {
            volume_id
            for each in handover.relatives(self)
            for volume_id in handover.Handover(each).named_volumes()
        }

    def _spared(self) -> list[str]:
        """Volumes that get delete_on_termination only after the boot.

        A failed boot would delete them, data and all, and Heat 18 to 27 then
        try again and report the missing volume instead of the cause.
        """
        named = handover.volumes_in(self.properties)
        doomed = [key for key, goes in named.items() if goes]
        if doomed and self.client_plugin().is_version_supported(
            _CHANGES_DELETE_ON_TERMINATION
        ):
            return doomed
        return []

    def handle_create(self) -> str:
        self._sparing = self._spared()
        if self._sparing:
            self.data_set(stored.SPARING, 'true')
        return super().handle_create()

    def _build_block_device_mapping(self, bdm: Any) -> Any:
        return super()._build_block_device_mapping(self._spare(bdm))

    def _build_block_device_mapping_v2(self, bdm_v2: Any) -> Any:
        return super()._build_block_device_mapping_v2(self._spare(bdm_v2))

    def _spare(self, mappings: Any) -> Any:
        return mappings and [
            {**each, 'delete_on_termination': False}
            if each.get('volume_id') in self._sparing
            else each
            for each in mappings
        ]

    def check_create_complete(self, server_id: str) -> bool:
        if not super().check_create_complete(server_id):
            return False
        # After a cancel, an engine without the plugin may delete the server.
        if stored.SPARING in self.data() and not self._is_superseded():
            self._stop_sparing()
        return True

    def _stop_sparing(self, lent: Collection[str] = ()) -> None:
        for volume_id in set(self._spared()) - set(lent):
            try:
                handover.set_delete_on_termination(self, volume_id, True)
            except requests.HTTPError:
                operation.current().report(
                    f'Nova refused delete_on_termination for {volume_id}'
                    ', which will outlast the server'
                )
        self.data_delete(stored.SPARING)

    def action_handler_task(self, action: str, *args: Any, **kw: Any) -> _Task:
        if action == self.DELETE:
            yield from self._spare_for_relatives()
        try:
            yield from super().action_handler_task(action, *args, **kw)
        except Exception as error:
            if action == self.UPDATE and self._has_vanished(error):
                raise resource.UpdateReplace(self.name) from error
            crowded = self.replaces and _NO_ROOM.search(str(error))
            if not (action == self.CREATE and crowded) or self._has_made_room:
                raise
            self._has_made_room = True
            for other in handover.relatives(self):
                yield from handover.Handover(other).release_ports(
                    set(), crowded=True
                )
            # For which Heat tries again.
            raise exception.ResourceInError(
                resource_status='ERROR', status_reason=str(error)
            ) from error

    def _has_vanished(self, error: Exception) -> bool:
        """Heat 18 to 27 fail the update of a server that has been deleted."""
        missing = isinstance(error, exception.EntityNotFound)
        if (missing or self.client_plugin().is_not_found(error)) and (
            self._allows('replace')
            # Nova hides another project's server behind a 404 too.
            and self.context.project_id == self.stack.tenant_id
        ):
            with contextlib.suppress(requests.HTTPError):
                return not handover.Handover(self).shown()
        return False

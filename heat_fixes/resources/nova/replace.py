"""Where a server's replace, and the way back from one, meet Heat."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Collection
from typing import Any

import requests
from heat.common import exception
from heat.engine import resource, scheduler
from oslo_config import cfg

from heat_fixes import action_context, errors, features, resource_data, waits
from heat_fixes.action_context import ActionContext
from heat_fixes.kinds.kind import is_deleting
from heat_fixes.liveness import judge
from heat_fixes.resources import ownership
from heat_fixes.resources.base import Retry
from heat_fixes.resources.nova import (
    handover,
    replace_conflicts,
    volume_handover,
)
from heat_fixes.resources.overrides import overrides
from heat_fixes.resources.recovery import journaled
from heat_fixes.waits import Task

# An old server's port uses up the subnet or the quota, or has the address.
_OUT_OF_PORTS = re.compile(
    'allocate the network|No more IP|No fixed IP|number of ports|'
    'Quota exceeded.*port|already (allocated|in use)'
)


class _NotPrepared(resource.UpdateReplace):
    """Carries an error past Heat, which would mark the old server FAILED.

    A rollback replaces a FAILED server that is in ERROR, and the next update
    forgets that a FAILED one had been marked unhealthy.
    """

    def __init__(self, error: Exception) -> None:
        Exception.__init__(self, str(error))
        self.error = error


class ReplaceMixin(journaled.JournaledResource):
    _new_definition: Any = None  # the definition that an update is to apply
    _unwanted: Collection[str] = ()
    _has_made_room = False
    _boot_failure: Exception | None = None

    # The old server, when it is to be replaced.

    @overrides()
    def update(self, after: Any, *args: Any, **kwargs: Any) -> Task:
        self._new_definition = after
        if self._can_go_back_first():
            # No handler runs here: before_handler is what gives the ports back.
            task = self.run_journaled(self.UPDATE, waits.pause(0))
            entered = functools.partial(
                action_context.entered, ActionContext(self)
            )
            with self._action_recorder(self.UPDATE):
                yield from waits.around_steps(task, entered)
        try:
            yield from super().update(after, *args, **kwargs)
        except _NotPrepared as carrier:
            self._add_event(self.UPDATE, self.FAILED, str(carrier))
            failure = exception.ResourceFailure(carrier.error, self, 'UPDATE')
            raise failure from carrier.error

    def _can_go_back_first(self) -> bool:
        """As in stock Heat, a rollback returns the ports before all else."""
        old, home = handover.Handover(self), self.stack
        is_due = home.convergence and home.action == home.ROLLBACK
        if not (is_due and old.ports and self.status == self.COMPLETE):
            return False
        gone = old.ports.keys() - {port['id'] for port in old.known_ports()}
        return not gone & old.named() and self._exists()

    @overrides()
    def _prepare_update_replace(self, action: str) -> None:
        handler = self._prepare_update_replace_handler(action)
        is_legacy_rollback = handler != self.prepare_for_replace
        if is_legacy_rollback or not self._uses_handover():
            super()._prepare_update_replace(action)
            return
        try:
            handler()
        except exception.UpdateInProgress:
            raise
        except Exception as error:
            raise _NotPrepared(error) from error

    @overrides()
    def prepare_for_replace(self) -> None:
        self._data = None  # the lock's last holder has written
        if self.resource_id is None:
            return
        if not self._uses_handover():
            super().prepare_for_replace()
        elif ownership.is_superseded(self):
            # No new server follows. A rollback is to know that it kept all.
            handover.Handover(self).save()
        else:
            self._block_on(self._prepare())

    def _uses_handover(self) -> bool:
        """Return whether a replace records the ports that it takes.

        A record that is stored already is kept up, even with the feature off.
        Otherwise the way back would miss the ports that Heat takes now.
        """
        return (
            features.is_enabled(features.UPDATES)
            or resource_data.HANDOVER in self.data()
        )

    def _prepare(self) -> Task:
        old = handover.Handover(self)
        # So that an update which keeps the server looks whether it stands.
        old.save()
        after = (
            self.t if self._new_definition is None else self._new_definition
        )
        wanted = after.properties(self.properties_schema, self.context)
        self.translate_properties(wanted)
        if any(self.get_all_ports(self)):
            wanted.validate()
            while replace_conflicts.is_being_deleted(old):
                yield
        yield from replace_conflicts.check_ports(old, wanted[self.NETWORKS])
        servers = [old, *handover.other_versions(self)]
        yield from replace_conflicts.await_volumes(self, wanted, servers)
        # Otherwise a boot that finds no room asks for it, and is tried again.
        has_one_try = (
            not (
                self.stack.convergence
                and features.is_enabled(features.UPDATES)
            )
            or cfg.CONF.action_retry_limit < 1
            or any(replace_conflicts.volumes_in(wanted).values())
        )
        try:
            yield from old.release_ports(wanted[self.NETWORKS], has_one_try)
        except errors.Blocked as why:
            yield from old.give_back([])
            handover.Handover(self).save()
            raise replace_conflicts.refusal(old, str(why)) from why

    def _block_on(self, task: Task) -> None:
        with action_context.entered(ActionContext(self)):
            scheduler.TaskRunner(lambda: (yield from task))(
                timeout=self.stack.timeout_secs()
            )

    # The old server, when a rollback or an update goes back to it.

    @overrides()
    def restore_prev_rsrc(self, convergence: bool = False) -> None:
        previous = self
        if not convergence:
            backup = self.stack._backup_stack()  # which nothing else holds
            previous = backup.resources.get(self.name)
        if previous is None or resource_data.HANDOVER not in previous.data():
            super().restore_prev_rsrc(convergence)  # after stock Heat's
        elif not convergence:  # where no update of the old server follows
            old, new = map(handover.Handover, (previous, self))
            self._block_on(old.give_back([new]))

    @overrides()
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
        if needed:
            with contextlib.suppress(ValueError):  # which Heat will judge
                had = handover.named_in(before_props[self.NETWORKS])
                wanted = handover.named_in(after_props[self.NETWORKS])
                self._unwanted = had - wanted
        has_record = {
            resource_data.HANDOVER,
            resource_data.TERMINATION_DEFERRED,
        } & self.data().keys()
        return needed or bool(
            has_record
            and (self._allows('update') or handover.Handover(self).ports)
        )

    @overrides(features.UPDATES)
    def needs_replace_failed(self) -> bool:
        """Heat 18 to 27 go back to a server that Nova is deleting."""
        has_gone = self.action == self.DELETE and not self._exists()
        return has_gone or super().needs_replace_failed()

    def _allows(self, action: str) -> bool:
        registry = self.stack.env.registry
        return action not in registry.get_rsrc_restricted_actions(self.name)

    def _exists(self) -> bool:
        shown = handover.Handover(self).show_server()
        return bool(shown) and not is_deleting(shown)

    def _go_back(self) -> Task:
        yield from self._await_other_creates()
        if not self._exists() and self._allows('replace'):
            raise resource.UpdateReplace(self.name)
        old, others = handover.Handover(self), handover.other_versions(self)
        yield from volume_handover.give_back(old, others)
        yield from old.give_back(others, self._unwanted)

    def _has_vanished(self, error: Exception) -> bool:
        """Heat 18 to 27 fail the update of a server that has been deleted."""
        missing = isinstance(error, exception.EntityNotFound)
        if (missing or self.client_plugin().is_not_found(error)) and (
            self._allows('replace')
            # Nova hides another project's server behind a 404 too.
            and self.context.project_id == self.stack.tenant_id
        ):
            with contextlib.suppress(requests.HTTPError):
                return not handover.Handover(self).show_server()
        return False

    # Each action, the new server's create among them.

    def before_handler(self, action: str) -> Task:
        yield from super().before_handler(action)
        if action == self.UPDATE:
            if resource_data.HANDOVER in self.data():
                yield from self._go_back()
            yield from volume_handover.set_deferred(self)
        elif action == self.DELETE:
            yield from volume_handover.before_delete(self)
        elif (
            self.replaces
            and self.resource_id is None
            and features.is_enabled(features.UPDATES)
        ):
            yield from self._await_other_creates()
            others = handover.other_versions(self)
            yield from replace_conflicts.await_volumes(
                self, self.properties, others
            )

    def _await_other_creates(self) -> Task:
        """A cancel stops neither a new server's create nor its retries."""
        while self.stack.convergence:
            if ownership.is_superseded(self):
                raise errors.Blocked('A newer operation has begun.')
            rows = ownership.find(self, name=self.name, stack_id=self.stack.id)
            if not any(
                (row.action, row.status) == (self.CREATE, self.IN_PROGRESS)
                and row.engine_id
                and judge.is_responsive(row.engine_id)
                for row in rows
            ):
                return
            action_context.current().report_wait(
                'for the new server to be made'
            )
            yield

    def on_error(self, action: str, error: Exception) -> Retry:
        """Have Heat replace a vanished server, or retry a boot that can work."""
        if features.is_enabled(features.UPDATES):
            if action == self.UPDATE and self._has_vanished(error):
                raise resource.UpdateReplace(self.name) from error
            if action == self.CREATE:
                yield from self._after_a_failed_boot(error)
        return (yield from super().on_error(action, error))

    def after_action(self, action: str) -> Task:
        """Finish a create that an engine of release 1.1.0 has begun."""
        yield from super().after_action(action)
        if action == self.CREATE:
            yield from volume_handover.set_deferred(self)

    def _after_a_failed_boot(self, error: Exception) -> Task:
        """Raise another error, if Heat should take this one differently.

        After ``ResourceInError``, Heat 18 to 27 delete the server and try
        again. If that try is refused, they report only the refusal.
        """
        if isinstance(error, exception.UpdateInProgress):
            return
        is_in_error = isinstance(error, exception.ResourceInError)
        if is_in_error and any(
            replace_conflicts.volumes_in(self.properties).values()
        ):
            # The delete would take a volume that the next try needs.
            raise errors.Blocked(str(error)) from error
        is_out_of_ports = self.replaces and _OUT_OF_PORTS.search(str(error))
        if is_out_of_ports and not self._has_made_room:
            self._has_made_room = True
            for other in handover.other_versions(self):
                if resource_data.HANDOVER in other.server.data():
                    yield from other.release_ports(everything=True)
            raise exception.ResourceInError(
                resource_status='ERROR', status_reason=str(error)
            ) from error
        if is_in_error:
            self._boot_failure = self._boot_failure or error
        elif self._boot_failure and not self.client_plugin().is_conflict(
            error
        ):
            said = f'{self._boot_failure}. The next try failed too: {error}'
            raise errors.Blocked(said) from error

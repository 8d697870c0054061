"""Overrides the methods that Heat calls to replace a server, or to undo that.

Heat takes the old server's ports, makes the new server, and deletes the old
server last. The plugin keeps that order. It first checks that the replace can
work, and records the ports in a handover on the old server. If a rollback or a
later update keeps the old server after all, the ports are given back.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Collection

import requests
from heat.common import exception
from heat.engine import scheduler
from heat.engine.properties import Properties
from heat.engine.resource import UpdateReplace
from heat.engine.rsrc_defn import ResourceDefinition
from oslo_config import cfg
from oslo_db import exception as db_errors

from heat_fixes import action_context, errors, features, resource_data, waits
from heat_fixes.action_context import ActionContext
from heat_fixes.kinds.kind import is_deleting
from heat_fixes.liveness import judge
from heat_fixes.resources import ownership
from heat_fixes.resources.base import Retry
from heat_fixes.resources.nova import (
    handover,
    interfaces,
    replace_conflicts,
    volume_handover,
)
from heat_fixes.resources.nova.handover import Handover
from heat_fixes.resources.overrides import overrides
from heat_fixes.resources.recovery import journaled
from heat_fixes.waits import Task

# The errors of a boot that an old server's port may have caused, by using up
# the subnet or the quota, or by having the address.
_OUT_OF_PORTS = re.compile(
    'allocate the network|No more IP|No fixed IP|number of ports|'
    'Quota exceeded.*port|already (allocated|in use)'
)


class _NotPrepared(UpdateReplace):
    """Carries an error out of Heat's update without changing the state.

    Heat marks the old server FAILED for any error but UpdateReplace. That
    would do harm: a rollback replaces a FAILED server that is in ERROR, and
    the next update forgets that a FAILED server had been marked unhealthy.
    """

    def __init__(self, error: Exception) -> None:
        Exception.__init__(self, str(error))
        self.error = error


class ReplaceMixin(journaled.JournaledResource):
    """The parts that the old server and the new one play in a replace."""

    # The definition that the current update is to apply.
    _new_definition: ResourceDefinition | None = None
    # The ports and addresses that the current update takes out of "networks".
    _unwanted_ports: Collection[str] = ()
    # Whether this server's create has freed all the old servers' ports.
    _has_freed_all_ports = False
    # The error of the first boot that ended in ERROR, in this create.
    _boot_failure: Exception | None = None

    def server_exists(self) -> bool:
        """Return whether Nova shows the server, and is not deleting it."""
        server = Handover(self).show_server()
        return bool(server) and not is_deleting(server)

    # The old server, when it is to be replaced.

    @overrides()
    def update(
        self, after: ResourceDefinition, *args: object, **kwargs: object
    ) -> Task:
        """Run Heat's update, after giving the ports back in a rollback.

        A replace that is refused fails the update with an event, and leaves
        the resource in the state that it had.
        """
        self._new_definition = after
        if self._can_go_back_first():
            # The task is empty, because before_handler gives the ports back.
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
        """Return whether a rollback can give the ports back before all else.

        Stock Heat's rollback does that. It cannot work if the server has gone,
        or if a port that the server's definition names has gone.
        """
        old, stack = Handover(self), self.stack
        is_rollback = stack.convergence and stack.action == stack.ROLLBACK
        if not (is_rollback and old.ports and self.status == self.COMPLETE):
            return False
        gone = old.ports.keys() - {port['id'] for port in old.known_ports()}
        if gone & old.named_in_definition():
            return False
        return self.server_exists()

    @overrides()
    def _prepare_update_replace(self, action: str) -> None:
        """Prepare for the replace, and raise any error as ``_NotPrepared``."""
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
        """Check that the replace can work, and free this server's ports."""
        self._data = None  # the lock's last holder may have written since
        if self.resource_id is None:
            return
        if not self._uses_handover():
            super().prepare_for_replace()
        elif ownership.is_superseded(self):
            # No new server will be made, so nothing is taken. The record tells
            # a rollback that this server has kept its ports.
            Handover(self).save()
        else:
            self._run_blocking(self._check_and_release_ports())

    def _uses_handover(self) -> bool:
        """Return whether a replace records the ports that it takes.

        A record that is stored already is kept up, even with the feature off.
        Otherwise a rollback would miss the ports that this replace takes.
        """
        return (
            features.is_enabled(features.UPDATES)
            or resource_data.HANDOVER in self.data()
        )

    def _check_and_release_ports(self) -> Task:
        """Free the server's ports, or leave them and raise Blocked."""
        old = Handover(self)
        # Even an empty record makes a later update that keeps this server
        # check that it exists. The user may delete it after a refusal.
        old.save()
        definition = self._new_definition
        if definition is None:
            definition = self.t
        wanted = definition.properties(self.properties_schema, self.context)
        self.translate_properties(wanted)
        if any(self.get_all_ports(self)):
            wanted.validate()
            while replace_conflicts.is_being_deleted(old):
                yield
        yield from replace_conflicts.check_ports(old, wanted[self.NETWORKS])
        servers = [old, *handover.other_versions(self)]
        yield from replace_conflicts.await_volumes(self, wanted, servers)
        has_one_try = self._boots_only_once(wanted)
        try:
            yield from old.release_ports(
                wanted[self.NETWORKS], everything=has_one_try
            )
        except errors.Blocked as error:
            yield from old.give_back(others=[])
            Handover(self).save()
            if isinstance(error, interfaces.ServerNotReady):
                raise  # its next step loses nothing
            raise replace_conflicts.refusal(old, str(error)) from error

    def _boots_only_once(self, wanted: Properties) -> bool:
        """Return whether the new server's boot will not be tried again.

        If so, all the ports must be freed at once. Otherwise a boot that runs
        out of ports frees the rest, and Heat tries the boot again.
        """
        return (
            not (
                self.stack.convergence
                and features.is_enabled(features.UPDATES)
            )
            or cfg.CONF.action_retry_limit < 1
            or _has_delete_on_termination(wanted)
        )

    def _run_blocking(self, task: Task) -> None:
        """Run a task to its end, for a method of Heat's that cannot yield."""
        with action_context.entered(ActionContext(self)):
            # TaskRunner takes a generator function, and not a generator.
            runner = scheduler.TaskRunner(lambda: (yield from task))
            runner(timeout=self.stack.timeout_secs())

    # The old server, when a rollback or an update goes back to it.

    @overrides(features.UPDATES)
    def update_convergence(self, *args: object, **kwargs: object) -> None:
        """Record the ports that an earlier replace took without a handover.

        Stock Heat and release 1.0.0 store none. Heat gives such ports back in
        a rollback, but a later update would leave the server without them.
        """
        is_unrecorded = resource_data.HANDOVER not in self.data()
        is_rollback = self.stack.action == self.stack.ROLLBACK
        was_replaced = self.resource_id and self.replaced_by
        if was_replaced and is_unrecorded and not is_rollback:
            # The resource is not locked yet, and may just have been deleted.
            with contextlib.suppress(db_errors.DBReferenceError):
                Handover(self).record_missing_ports()
        super().update_convergence(*args, **kwargs)

    @overrides()
    def restore_prev_rsrc(self, convergence: bool = False) -> None:
        """Give the old server its ports back, in the way that they were taken.

        Heat calls this on the old server in a convergence stack, and on the
        new server in a legacy stack. Ports that stock Heat took are left to
        Heat's method. With a handover in a convergence stack nothing is done
        here, because the old server's update follows and gives the ports back.
        """
        previous = self
        if not convergence:
            # This variable keeps the stack alive. Its resources have only weak
            # references to it.
            backup_stack = self.stack._backup_stack()
            previous = backup_stack.resources.get(self.name)
        if previous is None or resource_data.HANDOVER not in previous.data():
            super().restore_prev_rsrc(convergence)
        elif not convergence:
            old, new = Handover(previous), Handover(self)
            self._run_blocking(old.give_back([new]))

    @overrides()
    def _needs_update(
        self,
        after: ResourceDefinition,
        before: ResourceDefinition,
        after_props: Properties,
        before_props: Properties,
        *args: object,
        **kwargs: object,
    ) -> bool:
        """Return whether to update the server, which a handover also requires.

        A server that an update goes back to has unchanged properties. Heat
        would skip it, and so would not give its ports back.
        """
        is_changed = super()._needs_update(
            after, before, after_props, before_props, *args, **kwargs
        )
        if is_changed:
            # A bad value raises ValueError, which is for Heat to report.
            with contextlib.suppress(ValueError):
                had = handover.named_in(before_props[self.NETWORKS])
                wanted = handover.named_in(after_props[self.NETWORKS])
                self._unwanted_ports = had - wanted
        has_record = self.data().keys() & {
            resource_data.HANDOVER,
            resource_data.TERMINATION_DEFERRED,
        }
        if is_changed or not has_record:
            return is_changed
        # If updates are restricted, only missing ports justify asking for one.
        return self._allows('update') or bool(Handover(self).ports)

    @overrides(features.UPDATES)
    def needs_replace_failed(self) -> bool:
        """Return whether a FAILED server must be replaced rather than kept.

        Heat 18 to 27 keep a server whose delete has failed, even if Nova is
        still deleting that server.
        """
        has_gone = self.action == self.DELETE and not self.server_exists()
        return has_gone or super().needs_replace_failed()

    def _allows(self, action: str) -> bool:
        """Return whether ``restricted_actions`` permits update or replace."""
        registry = self.stack.env.registry
        return action not in registry.get_rsrc_restricted_actions(self.name)

    def _go_back(self) -> Task:
        """Give this server back what a replace took, or have it replaced."""
        yield from self._await_other_creates()
        if not self.server_exists() and self._allows('replace'):
            raise UpdateReplace(self.name)
        old, others = Handover(self), handover.other_versions(self)
        yield from volume_handover.give_back(old, others)
        yield from old.give_back(others, self._unwanted_ports)

    def _has_vanished(self, error: Exception) -> bool:
        """Return whether an update failed because the server has been deleted.

        Heat 18 to 27 fail the update of such a server. The answer is False if
        the server may not be replaced.
        """
        is_missing = isinstance(error, exception.EntityNotFound)
        if not (is_missing or self.client_plugin().is_not_found(error)):
            return False
        if not self._allows('replace'):
            return False
        if self.context.project_id != self.stack.tenant_id:
            return False  # Nova answers 404 for another project's server too
        with contextlib.suppress(requests.HTTPError):
            return not Handover(self).show_server()
        return False

    # The hooks around each action, including the new server's create.

    def before_handler(self, action: str) -> Task:
        """Deal with the server's other versions before its handler runs.

        An update gives back what a replace took. A delete keeps a moved volume
        safe. A replacement's create waits for the volumes that it needs.
        """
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
        """Wait until no other version of this server is being created.

        Heat lets a create and its retries run on after a cancel, and that
        create could take the ports that this server is about to get. Raise
        Blocked if a newer operation begins meanwhile.
        """
        if not self.stack.convergence:
            return
        while True:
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
        """Have Heat replace a vanished server, and judge a failed boot."""
        if features.is_enabled(features.UPDATES):
            if action == self.UPDATE and self._has_vanished(error):
                raise UpdateReplace(self.name) from error
            if action == self.CREATE:
                yield from self._after_a_failed_boot(error)
        return (yield from super().on_error(action, error))

    def after_action(self, action: str) -> Task:
        """Finish a create that an engine of release 1.1.0 has begun."""
        yield from super().after_action(action)
        if action == self.CREATE:
            yield from volume_handover.set_deferred(self)

    def _after_a_failed_boot(self, error: Exception) -> Task:
        """Raise another error, if Heat should treat a failed boot differently.

        After ResourceInError, Heat 18 to 27 delete the server and try again.
        This method prevents a retry that would lose a volume, and causes a
        retry once it has freed more ports. If a retry is refused, it adds the
        first failure to the reason, where Heat would report only the refusal.
        """
        if isinstance(error, exception.UpdateInProgress):
            return
        is_in_error = isinstance(error, exception.ResourceInError)
        if is_in_error and _has_delete_on_termination(self.properties):
            # The server's delete would take a volume that the retry needs.
            raise errors.Blocked(str(error)) from error
        is_out_of_ports = self.replaces and _OUT_OF_PORTS.search(str(error))
        if is_out_of_ports and not self._has_freed_all_ports:
            self._has_freed_all_ports = True
            for other in handover.other_versions(self):
                if resource_data.HANDOVER in other.server.data():
                    yield from other.release_ports(everything=True)
            raise exception.ResourceInError(
                resource_status='ERROR', status_reason=str(error)
            ) from error
        first_failure = self._boot_failure
        if is_in_error:
            self._boot_failure = first_failure or error
        elif first_failure and not self.client_plugin().is_conflict(error):
            message = f'{first_failure}. The next try failed too: {error}'
            raise errors.Blocked(message) from error


def _has_delete_on_termination(properties: Properties) -> bool:
    """Return whether a server names a volume that is deleted with it."""
    return any(replace_conflicts.volumes_in(properties).values())

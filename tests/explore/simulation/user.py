"""A user of Heat: begins each operation, and waits as a person would."""

import contextlib
import functools

from heat.common import identifier
from oslo_config import cfg

from tests.explore.simulation import heat_api
from tests.explore.simulation.clock import clock

TIMEOUT_MINUTES = 20
# How long a hook, or a guest that is told of a delete, holds its resource.
_HOLD_SECONDS = 70
_SIMPLE = {
    'abandon': 'abandon_stack',
    'cancel': 'stack_cancel_update',
    'check': 'stack_check',
    'delete': 'delete_stack',
    'resume': 'stack_resume',
    'suspend': 'stack_suspend',
}


class User:
    """``on_release`` is given a held resource's path before it goes on."""

    def __init__(self, me, cluster, database, name, on_release):
        self._me, self._cluster, self._database = me, cluster, database
        self._name, self._on_release = name, on_release
        self._held_since = {}
        self._caller = ''  # of the operation that is being begun

    @property
    def status(self):
        return self._database.stack(self._name)[1]

    @property
    def has_stack(self):
        return self._database.has_stack(self._name)

    @property
    def reason(self):
        return self._database.stack(self._name)[2]

    @functools.cached_property
    def _colleague(self):
        name = f'{self._name}-colleague'
        self._me.add_user(name)
        return name

    def _context(self, token_seconds=None):
        is_colleague = self._caller.startswith('colleague')
        api = self._me.log_in(
            self._colleague if is_colleague else None, token_seconds
        )
        if self._caller.endswith('application'):
            self._me.as_application(api)
        self._caller = ''
        return heat_api.context_for(api.token, api.info)

    def _call(self, method, stack_id=None, token_seconds=None, **arguments):
        if method != 'create_stack':
            stack_id = stack_id or self._database.stack(self._name)[0]
            name = self._database.stack_name(stack_id)
            identity = identifier.HeatIdentifier(self._me.id, name, stack_id)
            arguments['stack_identity'] = dict(identity)
        self._cluster.call(self._context(token_seconds), method, **arguments)

    def begin(self, line, template=None, token_seconds=None):
        """Raises what Heat's API would answer with, if it refuses."""
        action, given = line['do'], {'token_seconds': token_seconds}
        self._caller = line.get('as', '')
        if self._caller == 'new key':
            cfg.CONF.set_override('auth_encryption_key', 'new key ' * 4)
        if template:
            given |= template.request()
            given['args'] = {
                'disable_rollback': not line.get('rollback'),
                'timeout_mins': TIMEOUT_MINUTES,
            }
        if action == 'create':
            self._call('create_stack', stack_name=self._name, **given)
        elif template:
            self._call('update_stack', **given)
        elif action == 'snapshot':
            self._call('stack_snapshot', name='copy', **given)
        elif action == 'stop':
            given['cancel_with_rollback'] = False
            self._call('stack_cancel_update', **given)
        else:
            self._call(_SIMPLE[action], **given)

    def mark_unhealthy(self, row):
        self._call(
            'resource_mark_unhealthy',
            row.stack_id,
            resource_name=row.name,
            mark_unhealthy=True,
            resource_status_reason='it is slow',
        )

    def signal(self, row, **details):
        self._call(
            'resource_signal',
            row.stack_id,
            resource_name=row.name,
            details=details,
        )

    def wait(self, patience, until=None):
        """Let time pass until Heat is at rest, or ``until`` returns true.

        ``patience`` is for a stack in progress that no engine is working on.
        Return False if Heat does not come to rest.
        """
        began = busy_at = clock.now
        while not (until and until()):
            if not self._cluster.is_idle:
                busy_at = clock.now
            elif not self._database.stacks_in_progress():
                break
            if clock.now > min(busy_at + patience, began + 3 * 3600):
                return False
            self._release_holds()
            clock.sleep(0.1 if until and clock.now < began + 60 else 1)
        return True

    def _release_holds(self):
        """Clear each hook, and answer for each guest, after a while."""
        holds = {
            row: (
                hook == 'pre-delete',
                functools.partial(self.signal, row, unset_hook=hook),
            )
            for row, hook in self._database.hooks()
        }
        for key, server_id, action in self._database.deployments():
            if self._me.cloud.nova.find('server', id=server_id):
                answer = functools.partial(self._complete_deployment, key)
                holds |= {
                    row: (action == 'DELETE', answer)
                    for row in self._database.resources()
                    if row.object_id == key
                }
        since = {row: self._held_since.get(row, clock.now) for row in holds}
        self._held_since = since
        for row, (is_of_a_delete, release) in holds.items():
            seconds = _HOLD_SECONDS if is_of_a_delete else 5
            if clock.now >= since[row] + seconds:
                since[row] = clock.now
                if is_of_a_delete:
                    self._on_release(row.path)
                with contextlib.suppress(Exception):  # it is tried again
                    release()

    def _complete_deployment(self, deployment_id):
        unchanged = 'config_id', 'input_values', 'action', 'updated_at'
        self._cluster.call(
            self._context(),
            'update_software_deployment',
            deployment_id=deployment_id,
            status='COMPLETE',
            status_reason='It has run',
            output_values={},
            **dict.fromkeys(unchanged),
        )

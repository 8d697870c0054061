"""A stack in the in-process engine, used like that of tests/cloud."""

import json
import uuid

from heat.common import context as contexts
from heat.objects import event as events
from heat.objects import resource as resources
from heat.objects import stack as stacks
from heat.objects.resource_data import db_api as db

from tests.cloud import templates


class Stack:
    """Each operation only starts; ``wait`` gives the status it ends in."""

    def __init__(self, engine, api, resources, files=None, **arguments):
        self.engine = engine
        self.api = api
        self.name = f's{uuid.uuid4().hex[:8]}'
        self.reason = ''
        self._files = {
            name: json.dumps(content)
            for name, content in (files or {}).items()
        }
        body = self._body(resources, arguments)
        self._identity = self.call(
            'create_stack', stack_name=self.name, **body
        )
        self.id = self._identity['stack_id']

    def call(self, method, api=None, **arguments):
        api = api or self.api
        context = contexts.RequestContext(
            auth_token=api.token,
            auth_token_info={'token': api.info},
            auth_url=api.urls['keystone'],
            project_id=api.project,
            user_id=api.user,
            roles=[role['name'] for role in api.info['roles']],
            is_admin=api.project != self.api.project,
        )
        return self.engine.call(context, method, **arguments)

    def _body(self, resources, arguments):
        params = arguments.pop('params', {})
        return {
            'template': templates.template(resources),
            'params': params,
            'files': self._files,
            'args': {'timeout_mins': 10, 'disable_rollback': True} | arguments,
        }

    def update(self, resources, **arguments):
        body = self._body(resources, arguments)
        self.call('update_stack', stack_identity=self._identity, **body)
        return self

    def cancel(self):
        self.call('stack_cancel_update', stack_identity=self._identity)
        return self

    def delete(self, api=None):
        self.call('delete_stack', api, stack_identity=self._identity)
        return self

    def snapshot(self):
        self.call('stack_snapshot', stack_identity=self._identity, name='s')
        return self

    def abandon(self):
        self.call('abandon_stack', stack_identity=self._identity)
        return self

    def mark_unhealthy(self, name):
        self.call(
            'resource_mark_unhealthy',
            stack_identity=self._identity,
            resource_name=name,
            mark_unhealthy=True,
            resource_status_reason='it is slow',
        )

    def status(self):
        row = stacks.Stack.get_by_id(_admin(), self.id, show_deleted=True)
        self.reason = row.status_reason
        return f'{row.action}_{row.status}'

    def wait(self, seconds=1200):
        """Let time pass until the engine has nothing in hand."""
        clock = self.engine.clock
        until = clock.now + seconds
        while not self.engine.is_idle and clock.now < until:
            clock.sleep(1)
        return self.status()

    def row(self, name):
        """The newest database row of a resource, at any depth."""
        rows = resources.Resource.get_all_by_root_stack(
            _admin(), self.id, {'name': name}
        )
        return rows[max(rows)]

    def __getitem__(self, name):
        """The physical ID of a resource, at any depth."""
        return self.row(name).physical_resource_id

    def resources(self):
        return self.call(
            'list_stack_resources',
            stack_identity=self._identity,
            nested_depth=3,
        )

    def attribute(self, name, attribute):
        shown = self.call(
            'describe_stack_resource',
            stack_identity=self._identity,
            resource_name=name,
            with_attr=[attribute],
        )
        return shown['attributes'][attribute]

    def signal(self, name, api=None, **details):
        parent = stacks.Stack.get_by_id(_admin(), self.row(name).stack_id)
        self.call(
            'resource_signal',
            api,
            stack_identity=dict(parent.identifier()),
            resource_name=name,
            details=details,
        )

    def data(self, name):
        return {each.key: each.value for each in self.row(name).data}

    def remember(self, name, key, value):
        """Set a key of a resource's data."""
        db.resource_data_set(_admin(), self.row(name).id, key, value)

    def forget(self, name, key):
        """Remove a key of a resource's data."""
        db.resource_data_delete(_admin(), self.row(name).id, key)

    def events(self, containing=''):
        rows = events.Event.get_all_by_stack(_admin(), self.id)
        reasons = (row.resource_status_reason for row in rows)
        return [reason for reason in reasons if containing in reason]


def _admin():
    return contexts.get_admin_context(show_deleted=True)

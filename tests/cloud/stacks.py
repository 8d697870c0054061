"""A stack, driven through Heat's API."""

import json
import time
import uuid

from tests.cloud import templates
from tests.cloud.processes import wait_for


class Stack:
    """Each operation only starts; ``wait`` gives the status it ends in."""

    def __init__(self, heat, api, resources, files=None, **arguments):
        self.heat = heat
        self.api = api
        self.name = f's{uuid.uuid4().hex[:8]}'
        self.reason = ''
        self._files = {
            name: json.dumps(content)
            for name, content in (files or {}).items()
        }
        created = api.post(
            heat.url,
            '/stacks',
            stack_name=self.name,
            **self._body(resources, arguments),
        )
        self.id = created['id']
        self.path = f'/stacks/{self.name}/{self.id}'
        self._action = 'CREATE'

    def _body(self, resources, arguments):
        template = templates.template(resources)
        return {'template': template, 'files': self._files, **arguments}

    def update(self, resources, **arguments):
        self.api.put(
            self.heat.url, self.path, **self._body(resources, arguments)
        )
        self._action = 'UPDATE'
        return self

    def delete(self, api=None):
        (api or self.api).delete(self.heat.url, self.path)
        self._action = 'DELETE'
        return self

    def status(self):
        shown = self.api.get(
            self.heat.url, f'{self.path}?resolve_outputs=false'
        )
        self.reason = shown['stack_status_reason']
        return shown['stack_status']

    def wait(self, seconds=180, until='', every=None):
        """Give the status that is left when the time is up, if it hangs."""
        began = time.monotonic()
        while True:
            status = self.status()
            ended = not status.endswith('IN_PROGRESS')
            if ended and status.startswith(until or self._action):
                return status
            waited = time.monotonic() - began
            if waited > seconds:
                return status
            # Asking is a good part of Heat's load, so long waits ask less.
            time.sleep(every or min(0.7 + waited / 10, 3))

    def resources(self, depth=3):
        path = f'{self.path}/resources?nested_depth={depth}'
        return self.api.get(self.heat.url, path)

    def __getitem__(self, name):
        """The physical ID of a resource, at any depth."""
        return self.resource(name)['physical_resource_id']

    def resource(self, name):
        def shown():  # a new stack lists none until an engine has stored them
            return [r for r in self.resources() if r['resource_name'] == name]

        return wait_for(shown, f'resource {name}', seconds=30)[0]

    def attribute(self, name, attribute):
        path = f'{self.path}/resources/{name}?with_attr={attribute}'
        return self.api.get(self.heat.url, path)['attributes'][attribute]

    def signal(self, name, **details):
        path = f'{self.path}/resources/{name}/signal'
        self.api.post(self.heat.url, path, **details)

    def events(self, containing=''):
        events = self.api.get(self.heat.url, f'{self.path}/events')
        reasons = (event['resource_status_reason'] for event in events)
        return [reason for reason in reasons if containing in reason]

"""The engine is killed at a seeded moment of each operation."""

import random
import threading
import uuid

from tests.cloud import audit, templates
from tests.cloud.stacks import Stack
from tests.cloud.tenant import Tenant

# Somewhat fewer than the calls that each action makes for the realistic stack.
_CALLS = {'create': 150, 'update': 25, 'delete': 60}


def run(cloud, heat, seed):
    """One stack's life. Gives each action with its problems."""
    me, dice, name = Tenant(cloud), random.Random(seed), uuid.uuid4().hex
    stack = None
    for action, most in _CALLS.items():
        due, left = threading.Event(), iter(range(dice.randrange(most)))

        def count(call, due=due, left=left):
            if next(left, None) is None:
                due.set()

        if action == 'create':
            stack = Stack(heat, me.api, templates.cluster(name))
        elif action == 'update':
            stack.update(templates.cluster(name, updated=True))
        else:
            stack.delete()
        rule = me.inject('', count, float('inf'))
        while not (due.wait(2) or _ended(stack)):
            pass
        heat.restart()
        rule.end()
        status = stack.wait(900)
        if status.endswith('COMPLETE'):
            alive = [] if action == 'delete' else [stack]
            yield action, audit.problems(me, *alive)
        else:
            yield action, [f'{status}: {stack.reason}']


def _ended(stack):
    return not stack.status().endswith('IN_PROGRESS')

"""Many stacks at once, while one in ten of Heat's calls goes wrong."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import random

from tests.cloud import proxy
from tests.cloud import templates as t
from tests.cloud.api import ApiError
from tests.cloud.processes import wait_for
from tests.cloud.stacks import Stack
from tests.cloud.tenant import DETACH, Tenant

FAULTS = (
    proxy.page(503),
    proxy.page(504).after_acting(),
    proxy.LOST_REPLY,
    proxy.page(404),
    proxy.EMPTY_200,
)
TOKEN_SECONDS = 6
SECONDS = 180  # after which a stack counts as hung


@dataclasses.dataclass
class Result:
    completed: int = 0
    faults: int = 0
    failures: list = dataclasses.field(default_factory=list)  # honest ones
    problems: list = dataclasses.field(default_factory=list)


def _resources(updated=False):
    resources = t.servers_with_volumes(1, 2)
    if updated:  # one volume grows, one is swapped for a new one
        resources['volume0-0'] = t.volume(size=2)
        resources['fresh'] = resources.pop('volume0-1')
        resources['attachment0-1'] = t.attachment('server0', 'fresh')
    return resources


def run(cloud, heat, action, stacks, seed, expiring=False):
    """Put one batch through a storm, and judge it by the services."""
    me, dice, result = Tenant(cloud), random.Random(seed), Result()

    def weather(call):
        return dice.choice(FAULTS) if dice.random() < 0.1 else None

    def each(function, items):
        with concurrent.futures.ThreadPoolExecutor(stacks) as pool:
            return list(pool.map(function, items))

    def create(_):
        return Stack(heat, me.api, _resources())

    def act(stack):
        try:
            if action == 'create':
                stack = create(None)
            elif action == 'update':
                stack.update(_resources(updated=True))
            else:
                stack.delete(
                    me.log_in(seconds=TOKEN_SECONDS if expiring else None)
                )
        except ApiError as error:
            result.failures.append(f'refused: {error}')
            return None
        return stack, stack.wait(SECONDS, every=2)

    batch = range(stacks)
    if action != 'create':
        batch = each(create, batch)
        ready = each(lambda stack: stack.wait(SECONDS, every=2), batch)
        assert set(ready) == {'CREATE_COMPLETE'}, [s.reason for s in batch]
    services = '(nova|cinder|neutron|keystone) '
    rules = [
        cloud.proxy.inject(owner, services, weather, float('inf'))
        for owner in (me.id, heat.name)
    ]
    endings = list(filter(None, each(act, batch)))
    complete = [s for s, status in endings if status.endswith('COMPLETE')]
    if action == 'delete' and len(complete) == stacks:
        _settle(me)
    for rule in rules:
        rule.end()

    result.completed = len(complete)
    result.faults = sum(rule.hits for rule in rules)
    for stack, status in endings:
        if status.endswith('IN_PROGRESS'):
            result.problems.append(f'hung: {stack.name}')
        elif status.endswith('FAILED'):
            result.failures.append(stack.reason)
    result.problems += _double_detaches(me)
    if action != 'delete':
        result.problems += _twins(me) + _false_successes(me, complete)
        each(lambda ended: ended[0].delete().wait(SECONDS, every=2), endings)
        _settle(me)
    if (action != 'delete' or not result.failures) and (left := me.holdings()):
        result.problems.append(f'leaked: {left}')
    return result


def _settle(me):
    """Heat removes the trust after it reports DELETE_COMPLETE."""
    with contextlib.suppress(AssertionError):
        wait_for(lambda: not me.holdings(), 'nothing', seconds=30, every=1)


def _double_detaches(me):
    reached = [call.path for call in me.calls(DETACH) if call.answer]
    counts = collections.Counter(reached)
    return [f'detached twice: {path}' for path, n in counts.items() if n > 1]


def _twins(me):
    found = me.api.get('nova', '/servers') + me.api.get('cinder', '/volumes')
    counts = collections.Counter(each['name'] for each in found)
    return [f'twins: {name}' for name, n in counts.items() if n > 1]


def _false_successes(me, stacks):
    problems = []
    for stack in stacks:
        ids = collections.defaultdict(list)
        for each in stack.resources():
            ids[each['resource_type']].append(each['physical_resource_id'])
        for volume in ids['OS::Cinder::Volume']:
            if me.servers_of(volume) != set(ids['OS::Nova::Server']):
                problems.append(
                    f'false success: {stack.name}, volume {volume}'
                )
    return problems

"""Many stacks at once, while one in ten of Heat's calls goes wrong."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import random
import uuid

from tests.cloud import audit, proxy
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
    proxy.RESET,
    proxy.late(40),
)
TOKEN_SECONDS = 6
SECONDS = 1200  # after which a stack counts as hung


@dataclasses.dataclass
class Result:
    completed: int = 0
    faults: int = 0
    failures: list = dataclasses.field(default_factory=list)  # honest ones
    problems: list = dataclasses.field(default_factory=list)


def small(name, updated=False):
    return t.servers_with_volumes(1, 2)


def run(cloud, heat, action, stacks, seed, expiring=False, template=t.cluster):
    """Put one batch through a storm, and judge it by the services."""
    me, dice, result = Tenant(cloud), random.Random(seed), Result()

    def weather(call):
        fault = dice.choice(FAULTS) if dice.random() < 0.1 else None
        # Only a create can be made safe against its own late copy.
        is_create = call.method == 'POST' and 'attachments' not in call.path
        is_create &= not call.path.endswith('/action')
        return proxy.RESET if fault and fault.late and not is_create else fault

    def each(function, items):
        with concurrent.futures.ThreadPoolExecutor(stacks) as pool:
            return list(pool.map(function, items))

    def create(_):
        name = uuid.uuid4().hex
        stack = Stack(heat, me.api, template(name))
        stack.updated = template(name, updated=True)
        return stack

    def act(stack):
        try:
            if action == 'create':
                stack = create(None)
            elif action == 'update':
                stack.update(stack.updated)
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
    services = '(nova|cinder|neutron|octavia|keystone) '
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
        # A copy that lands after its create has ended goes with the delete.
        late = any(c.fault and c.fault.late for c in me.calls())
        found = audit.problems(me, *(stack for stack, _ in endings))
        result.problems += [
            each
            for each in found * (not result.failures)
            if not (late and each.startswith('left or twin'))
        ]
        each(lambda ended: ended[0].delete().wait(SECONDS, every=2), endings)
        _settle(me)
    if action != 'delete' or not result.failures:
        result.problems += audit.problems(me)
        held = me.holdings()
        # A stack keeps its trust while an unanswered request may still land.
        followed = sum('Heat will' in stack.reason for stack, _ in endings)
        if held.get('trusts', 0) <= followed:
            held.pop('trusts', None)
        result.problems += [f'leaked: {kind}' for kind in held]
    return result


def _settle(me):
    """Heat removes the trust after it reports DELETE_COMPLETE."""
    with contextlib.suppress(AssertionError):
        wait_for(lambda: not me.holdings(), 'nothing', seconds=30, every=1)


def _double_detaches(me):
    reached = [call.path for call in me.calls(DETACH) if call.answer]
    counts = collections.Counter(reached)
    return [f'detached twice: {path}' for path, n in counts.items() if n > 1]

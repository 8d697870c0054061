"""Time, calls and memory on a cloud in which nothing goes wrong."""

import concurrent.futures
import statistics
import time

from tests.cloud import templates
from tests.cloud.processes import wait_for
from tests.cloud.stacks import Stack
from tests.cloud.tenant import Tenant


def _timed(cloud, start, heat=None, every=0.5):
    began, ran = time.monotonic(), heat.statements() if heat else 0
    stack = start()
    status = stack.wait(3000, every=every)
    assert status.endswith('COMPLETE'), f'{status}: {stack.reason}'
    seconds = time.monotonic() - began
    calls = len(cloud.proxy.calls(None, since=began))
    return stack, seconds, calls, heat and heat.statements() - ran


def cycle(cloud, heat, resources):
    """Create and delete one stack."""
    me = Tenant(cloud)
    stack, *create = _timed(
        cloud, lambda: Stack(heat, me.api, resources), heat
    )
    _, *delete = _timed(cloud, stack.delete, heat)
    wait_for(lambda: not me.holdings(), 'an empty project')
    names = (
        'create s',
        'create calls',
        'create SQL',
        'delete s',
        'delete calls',
        'delete SQL',
        'memory MiB',
    )
    return dict(zip(names, (*create, *delete, heat.memory())))


def direct_teardown(cloud, heat, servers, each):
    """Seconds for the same delete by a parallel client, without Heat."""
    me = Tenant(cloud)
    resources = templates.servers_with_volumes(servers, each)
    stack, *_ = _timed(cloud, lambda: Stack(heat, me.api, resources))
    ids = {
        r['resource_name']: r['physical_resource_id']
        for r in stack.resources()
    }

    def remove(service, path):
        me.api.delete(service, path)
        time.sleep(0.5)
        wait_for(lambda: not me.api.get(service, path), path, every=0.5)

    def tear_down(s):
        server = f'/servers/{ids[f"server{s}"]}'
        volumes = [ids[f'volume{s}-{v}'] for v in range(each)]

        def detach(volume):
            remove('nova', f'{server}/os-volume_attachments/{volume}')
            return pool.submit(remove, 'cinder', f'/volumes/{volume}')

        deletes = list(pool.map(detach, volumes))
        remove('nova', server)
        return [delete.result() for delete in deletes]

    began = time.monotonic()
    with concurrent.futures.ThreadPoolExecutor(len(resources)) as pool:
        list(pool.map(tear_down, range(servers)))
    seconds = time.monotonic() - began
    _timed(cloud, stack.delete)
    return seconds


def beside_a_big_stack(cloud, heat):
    """Seconds for a small stack beside another tenant's 1,000 resources."""
    small = {'a': templates.nothing(), 'b': templates.nothing(['a'])}
    me, big = (
        Tenant(cloud),
        {f'r{n}': templates.nothing() for n in range(1000)},
    )
    other = Tenant(cloud).api
    _timed(cloud, lambda: Stack(heat, other, small))
    Stack(heat, other, big)
    time.sleep(15)
    runs = [
        _timed(cloud, lambda: Stack(heat, me.api, small), every=0.1)[1]
        for _ in range(5)
    ]
    heat.kill()
    return runs[0], statistics.median(runs)


def updates(cloud, heat, count):
    """Memory after each hundred updates of a small stack."""

    def resources(value):
        return {f'r{n}': templates.value(value) for n in range(2)}

    stack = Stack(heat, Tenant(cloud).api, resources(0))
    for n in range(1, count + 1):
        assert stack.wait(60, every=0.1).endswith('COMPLETE'), stack.reason
        stack.update(resources(n))
        if n % 100 == 0:
            yield n, heat.memory()


def soak(cloud, heat, count):
    """Memory after each hundred stacks, which live ten at a time."""
    me = Tenant(cloud)
    resources = {'net': templates.network()['net'], 'disk': templates.volume()}

    def live(_):
        stack = Stack(heat, me.api, resources)
        assert stack.wait(every=2) == 'CREATE_COMPLETE', stack.reason
        assert stack.delete().wait(every=2) == 'DELETE_COMPLETE', stack.reason

    with concurrent.futures.ThreadPoolExecutor(10) as pool:
        for done in range(100, count + 1, 100):
            list(pool.map(live, range(100)))
            yield done, heat.memory()

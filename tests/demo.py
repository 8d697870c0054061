"""Stock Heat beside Heat with the plugin, on a real cloud."""

import concurrent.futures
import signal
import sys

import prettytable

from tests.cloud import proxy, templates
from tests.cloud.cloud import Cloud
from tests.cloud.heat import Heat
from tests.cloud.processes import say, wait_for
from tests.cloud.stacks import Stack
from tests.cloud.tenant import DETACH, Tenant

TOKEN_SECONDS = 10


def token_expiry(me, stack):
    """The token expires mid-delete"""
    me.steer(stack['server'], detach_seconds=TOKEN_SECONDS + 5)
    stack.delete(me.log_in(seconds=TOKEN_SECONDS))


def gateway_404(me, stack):
    """One HTML 404 from a gateway"""
    me.inject('cinder DELETE', proxy.page(404))
    stack.delete()


def detach_race(me, stack):
    """The reply to the detach is lost"""
    me.steer(stack['server'], detach_seconds=3)
    me.inject(DETACH, proxy.LOST_REPLY)
    stack.delete()


def lost_create(me, stack):
    """The reply to a network's POST is lost"""
    me.inject('neutron POST', proxy.LOST_REPLY)
    stack.update(templates.attached() | templates.network()).wait()
    stack.delete()


def restart(me, stack):
    """The engine is killed mid-delete"""
    me.steer(stack['server'], detach_seconds=5)
    stack.delete()
    wait_for(me.detaches, 'the detach')
    stack.heat.restart(stack.heat.has_plugin)


def blockers(cloud):
    me = Tenant(cloud)
    stack = Stack(cloud.heat(), me.api, templates.network())
    stack.wait()
    me.api.post('neutron', '/ports', port={'network_id': stack['net']})
    words = 'stack', 'blockers', 'list', stack.name
    listed = me.openstack(
        *words, '-c', 'Type', '-c', 'Blocks', '-c', 'Next step'
    )
    if listed.returncode:
        sys.exit(listed.stderr)
    return f'$ openstack {" ".join(words)}\n{listed.stdout}'


def observe(cloud, heat, scenario):
    me = Tenant(cloud)
    if scenario is restart:
        heat = Heat(cloud, plugin=heat.has_plugin)
    stack = Stack(heat, me.api, templates.attached())
    if stack.wait() != 'CREATE_COMPLETE':
        sys.exit(f'the stack was not created: {stack.reason}')
    scenario(me, stack)
    outcome = stack.wait(45)
    for event in stack.events('Resumed:'):
        say(f'an event of stack {stack.name}: {event}')
    left = me.holdings()
    left.pop('trusts', None)  # which Heat removes a moment later
    leaked = ', '.join(f'{kind}: {n}' for kind, n in left.items()) or 'nothing'
    return outcome, len(me.detaches()), leaked


def main():
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    cloud = Cloud()
    fixed = cloud.heat()  # first, so that the client finds it in the catalog
    heats = {'stock': cloud.heat(plugin=False), 'heat_fixes': fixed}
    say('creating and deleting a server with an attached volume, 10 times')
    scenarios = restart, token_expiry, gateway_404, detach_race, lost_create
    with concurrent.futures.ThreadPoolExecutor(11) as pool:
        listing = pool.submit(blockers, cloud)
        runs = [
            (each, name, pool.submit(observe, cloud, heat, each))
            for each in scenarios
            for name, heat in heats.items()
        ]
    table = prettytable.PrettyTable(
        ['Fault', 'Heat', 'Outcome', 'Detaches sent', 'Left in the cloud']
    )
    table.align = 'l'
    for scenario, name, run in runs:
        fault = scenario.__doc__ if name == 'stock' else ''
        table.add_row([fault, name, *run.result()])
    print(table)
    print(listing.result())


if __name__ == '__main__':
    main()

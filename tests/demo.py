"""Stock Heat beside Heat with the plugin, on a real cloud."""

import concurrent.futures
import signal
import sys

import prettytable

from tests.cloud import proxy, templates
from tests.cloud.cloud import Cloud
from tests.cloud.processes import say
from tests.cloud.stacks import Stack
from tests.cloud.tenant import DETACH, Tenant

TOKEN_SECONDS = 10


def token_expiry(me, stack):
    """The token expires mid-delete"""
    me.steer(stack['server'], detach_seconds=TOKEN_SECONDS + 5)
    stack.delete(me.log_in(seconds=TOKEN_SECONDS))


def empty_reply(me, stack):
    """One empty 200 from Cinder"""
    me.inject('cinder GET .*/volumes/', proxy.EMPTY_200)
    stack.delete()


def gateway_404(me, stack):
    """One HTML 404 from a gateway"""
    me.inject('cinder DELETE', proxy.page(404))
    stack.delete()


def detach_race(me, stack):
    """The reply to the detach is lost"""
    me.steer(stack['server'], detach_seconds=3)
    me.inject(DETACH, proxy.LOST_REPLY)
    stack.delete()


def observe(cloud, heat, scenario):
    me = Tenant(cloud)
    stack = Stack(heat, me.api, templates.attached())
    if stack.wait() != 'CREATE_COMPLETE':
        sys.exit(f'the stack was not created: {stack.reason}')
    scenario(me, stack)
    outcome = stack.wait()
    left = me.holdings()
    left.pop('trusts', None)  # which Heat removes a moment later
    leaked = ', '.join(f'{kind}: {n}' for kind, n in left.items()) or 'nothing'
    return outcome, len(me.detaches()), leaked


def main():
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    cloud = Cloud()
    heats = {'stock': cloud.heat(plugin=False), 'heat_fixes': cloud.heat()}
    say('creating and deleting a server with an attached volume, 8 times')
    scenarios = token_expiry, empty_reply, gateway_404, detach_race
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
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


if __name__ == '__main__':
    main()

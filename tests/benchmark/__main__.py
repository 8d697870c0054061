"""Runs stock Heat and Heat with the plugin in turn, on one cloud."""

import argparse
import json
import signal
import statistics
import subprocess
import sys
import time
from concurrent import futures

import prettytable

from tests.benchmark import follow_ups, healthy, kills, rounds, storm
from tests.cloud import proxy, templates
from tests.cloud.cloud import Cloud
from tests.cloud.heat import Heat
from tests.cloud.processes import say
from tests.cloud.stacks import Stack
from tests.cloud.tenant import Tenant

BATCH = 5
EXPIRING = 'plugin, tokens expiring'


def show(title, header, rows):
    table = prettytable.PrettyTable(header, title=title, float_format='.2')
    table.align = 'r'
    table.add_rows(rows)
    print(table, flush=True)


def compare(cloud, args):
    heats = cloud.heat(plugin=args.against or False), cloud.heat()
    names = args.against or 'stock', 'plugin'
    resources = templates.servers_with_volumes(8, 3)
    for heat in heats:  # imports and caches are not what is measured
        healthy.cycle(cloud, heat, templates.servers_with_volumes(1, 1))
    runs, limits = ([], []), []
    # A third Heat builds what the direct client deletes, to keep memory fair.
    builder = Heat(cloud)
    for _ in range(args.rounds):
        for name, heat, results in zip(names, heats, runs):
            results.append(healthy.cycle(cloud, heat, resources))
            say(f'{name}: {[round(n, 1) for n in results[-1].values()]}')
        limits.append(healthy.direct_teardown(cloud, builder, 8, 3))

    def medians(key):
        return [statistics.median(run[key] for run in each) for each in runs]

    rows = [[key, *medians(key)] for key in runs[0][0]]
    limit = statistics.median(limits)
    show(
        f'8 servers with 3 volumes each, median of {args.rounds}',
        ['', *names, 'ratio'],
        [[*row, row[2] / row[1]] for row in rows],
    )
    ratio = medians('delete s')[1] / limit
    print(f'The limit, a direct client: {limit:.1f} s. Plugin: {ratio:.2f}x.')


def calls(cloud, args):
    other = cloud.heat(plugin=args.against or False)
    heats = {args.against or 'stock': other, 'plugin': cloud.heat()}
    rows = [
        [name, which, result['create calls'], result['delete calls']]
        for name, make in (
            ('realistic', templates.cluster),
            ('all named', templates.named),
        )
        for which, heat in heats.items()
        for result in [healthy.cycle(cloud, heat, make())]
    ]
    show(
        'Calls on a healthy cloud', ['stack', 'Heat', 'create', 'delete'], rows
    )


def growth(cloud, args):
    heat, rows = Heat(cloud), []
    healthy.cycle(cloud, heat, templates.servers_with_volumes(1, 1))
    for servers, each in ((2, 6), (20, 6)):
        resources = templates.servers_with_volumes(servers, each)
        before = heat.memory()
        result = healthy.cycle(cloud, heat, resources)
        result['memory MiB'] -= before
        rows.append(
            [len(resources), *(n / len(resources) for n in result.values())]
        )
    show('With the plugin, for each resource', ['resources', *result], rows)


def neighbours(cloud, args):
    rows = [
        [name, *healthy.beside_a_big_stack(cloud, Heat(cloud, plugin=plugin))]
        for name, plugin in (('stock', False), ('plugin', True))
    ]
    show(
        'A small stack beside a big one',
        ['Heat', 'first, s', 'median of 5, s'],
        rows,
    )


def watchdog(cloud, args):
    heat = Heat(cloud, production=True)
    heat.kill()
    printed = subprocess.check_output(
        [sys.executable, rounds.__file__], cwd=heat.service.home
    )
    timed, listing = json.loads(printed)
    rows = [[n, 1000 * a, 1000 * b] for n, a, b in timed]
    header = ['in progress', 'full round, ms', 'other rounds, ms']
    show('The watchdog, with 100,000 stacks and 48 workers', header, rows)
    print(f'heat-fixes stacks, with 10,000 more that failed: {listing:.1f} s')


def dead_service(cloud, args):
    heat = Heat(cloud, {'heat_fixes.outage_timeout': 1}, production=True)
    me = Tenant(cloud)
    stack = Stack(heat, me.api, {'volume': templates.volume()})
    stack.wait()
    me.inject('cinder', proxy.page(200), float('inf'))
    stack.delete().wait()
    heat.kill()
    since = time.monotonic()
    count, seconds = subprocess.check_output(
        [sys.executable, follow_ups.__file__], cwd=heat.service.home
    ).split()
    calls = [
        len(cloud.proxy.calls(None, pattern, since))
        for pattern in ('cinder', 'keystone POST')
    ]
    show(
        'One round, while Cinder is away',
        ['follow-ups', 'calls to Cinder', 'logins', 's'],
        [[int(count), *calls, float(seconds)]],
    )


def updates(cloud, args):
    rows = list(healthy.updates(cloud, Heat(cloud), 400))
    show('One small stack', ['updates', 'engine memory, MiB'], rows)


def soak(cloud, args):
    for name, plugin in (('plugin', True), ('stock', False)):
        heat = Heat(cloud, plugin=plugin)
        rows = list(healthy.soak(cloud, heat, 500))
        heat.kill()
        show(f'Soak, {name}', ['stacks', 'engine memory, MiB'], rows)


def storms(cloud, args):
    plans = [
        ('plugin', 'create', args.stacks, {}),
        ('plugin', 'update', args.stacks, {}),
        ('plugin', 'delete', args.stacks, {}),
        (EXPIRING, 'delete', BATCH, {}),
        ('stock', 'delete', BATCH, {'plugin': False}),
    ]
    if args.production:
        name = 'plugin, RabbitMQ and MariaDB'
        plans.append((name, 'delete', BATCH, {'production': True}))

    def row(plan):
        name, action, count, settings = plan
        heat, results = Heat(cloud, **settings), []
        for seed, done in enumerate(range(0, count, BATCH)):
            size = min(BATCH, count - done)
            results.append(
                storm.run(cloud, heat, action, size, seed, name == EXPIRING)
            )
            say(f'{name}, {action}, seed {seed}: {results[-1]}')
        heat.kill()
        return [
            name,
            action,
            f'{sum(r.completed for r in results)} of {count}',
            sum(r.faults for r in results),
            sum(len(r.problems) for r in results),
        ]

    # In turn: more than one batch at once stalls Neutron's SQLite.
    rows = [row(plan) for plan in plans]
    show('Storm', ['Heat', 'action', 'complete', 'faults', 'problems'], rows)
    return any(each[-1] for each in rows if each[0] != 'stock')


def deaths(cloud, args):
    def life(seed):
        heat = Heat(cloud)
        found = dict(kills.run(cloud, heat, seed))
        heat.kill()
        for action, problems in found.items():
            say(f'seed {seed}, {action}: {problems or "right"}')
        return found

    with futures.ThreadPoolExecutor(3) as pool:
        lives = list(pool.map(life, range(args.stacks)))
    rows = [
        [action, f'{sum(not each[action] for each in lives)} of {len(lives)}']
        for action in lives[0]
    ]
    show('An engine is killed', ['action', 'finished, and right'], rows)
    return any(any(each.values()) for each in lives)


PARTS = {
    'healthy': compare,
    'calls': calls,
    'growth': growth,
    'neighbours': neighbours,
    'watchdog': watchdog,
    'follow-ups': dead_service,
    'updates': updates,
    'soak': soak,
    'storm': storms,
    'kills': deaths,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('parts', nargs='*', help=f'of {", ".join(PARTS)}')
    parser.add_argument('--rounds', type=int, default=3)
    parser.add_argument(
        '--against',
        metavar='COMMIT',
        help='in place of stock Heat, in healthy and calls',
    )
    parser.add_argument('--stacks', type=int, default=50, help='of each')
    parser.add_argument(
        '--production', action='store_true', help='add a storm on RabbitMQ'
    )
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f'no such part: {", ".join(unknown)}')
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    cloud = Cloud()
    failed = [PARTS[part](cloud, args) for part in args.parts or PARTS]
    return any(failed)


if __name__ == '__main__':
    sys.exit(main())

"""Runs the scenarios, many at once, on one cloud."""

import argparse
import concurrent.futures
import math
import os
import re
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

from tests.cloud.processes import say
from tests.functional import base

HERE = Path(__file__).parent
# How many extra scenarios of each company make a turn of under three minutes.
PER_TURN = {'': 14, 'heavy': 2, 'alone': 1}
BY_COMMITS = object()


def flatten(suite):
    for each in suite:
        yield from flatten(each) if hasattr(each, '__iter__') else [each]


def marked(test, mark):
    method = getattr(test, test.id().rpartition('.')[2], None)
    return getattr(method, mark, False) or getattr(test, mark, False)


def company(test):
    return next((m for m in ('alone', 'heavy') if marked(test, m)), '')


def shares(tests):
    """The extra scenarios, dealt out so that the slow ones are spread."""
    extras = [test for test in tests if marked(test, 'extra')]
    extras.sort(key=lambda test: (not marked(test, 'slow'), test.id()))
    dealt = []
    for mark, most in PER_TURN.items():
        alike = [test for test in extras if company(test) == mark]
        count = math.ceil(len(alike) / most)
        dealt += [alike[first::count] for first in range(count)]
    return dealt


def take_turn(tests, number):
    if number is BY_COMMITS:
        command = ['git', '-C', HERE, 'rev-list', '--count', 'HEAD']
        number = int(subprocess.check_output(command))
    dealt = shares(tests)
    index = (number - 1) % len(dealt)
    say(f'turn {index + 1} of {len(dealt)}; repeat it with --turn {index + 1}')
    return dealt[index]


def run(test):
    result, started = unittest.TestResult(), time.monotonic()
    test.run(result)
    outcome = 'passed' if result.wasSuccessful() else 'FAILED'
    outcome = 'skipped' if result.skipped else outcome
    problems = [trace for _, trace in result.errors + result.failures]
    name = test.id().split('.', 2)[2]
    seconds = time.monotonic() - started
    say('\n'.join([f'{outcome} {name} ({seconds:.0f} s)', *problems]))
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('regex', nargs='?', default='', help='of test names')
    parser.add_argument(
        '--all',
        action='store_true',
        help='run the extra scenarios too, as a regex does',
    )
    parser.add_argument('--stock', action='store_true', help='omit the plugin')
    parser.add_argument('--jobs', type=int, default=12)
    parser.add_argument(
        '--production',
        action='store_true',
        help='run the scenarios that need RabbitMQ and MariaDB instead',
    )
    parser.add_argument(
        '--turn',
        nargs='?',
        type=int,
        const=BY_COMMITS,
        metavar='N',
        help='run only one share of the extra scenarios, those that need '
        'RabbitMQ and MariaDB among them; N defaults to the number of commits',
    )
    args = parser.parse_args()
    if args.turn is not None and (args.regex or args.all or args.production):
        parser.error('--turn takes no regex, --all or --production')
    if args.stock:
        os.environ['HEAT_FIXES_STOCK'] = '1'
    # Dying at once is safe: the rig's reaper ends every child.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    found = unittest.defaultTestLoader.discover(
        HERE, top_level_dir=HERE.parents[1]
    )
    if args.turn is not None:
        tests = take_turn(flatten(found), args.turn)
    else:
        tests = [
            test
            for test in flatten(found)
            if re.search(args.regex, test.id())
            and ('.test_production.' in test.id()) == args.production
            and (args.all or args.regex or not marked(test, 'extra'))
        ]
    if not tests:
        sys.exit('no scenario matches')
    tests.sort(key=lambda test: not marked(test, 'slow'))
    base.cloud()
    outcomes = []
    for mark, jobs in (('', args.jobs), ('heavy', 2), ('alone', 1)):
        with concurrent.futures.ThreadPoolExecutor(jobs) as pool:
            outcomes += pool.map(run, [t for t in tests if company(t) == mark])
    counts = map(outcomes.count, ('passed', 'FAILED', 'skipped'))
    print('{} passed, {} failed, {} skipped'.format(*counts))
    return 'FAILED' in outcomes


if __name__ == '__main__':
    sys.exit(main())

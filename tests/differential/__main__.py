"""Fails a seed if the plugin does worse with it than stock Heat does.

Worse is to delete, leak or double what stock Heat does not, or to fail what
it finishes.
"""

import argparse
import concurrent.futures
import signal
import sys
import traceback

from tests.cloud.cloud import Cloud
from tests.cloud.processes import say
from tests.differential.plan import FAULTS, Plan
from tests.differential.trial import Side, Trial, verdict


def each(function, items, jobs=2):
    with concurrent.futures.ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(function, items))


def passes(plan, sides):
    try:
        trials = each(lambda side: Trial(side, plan).run(), sides)
    except Exception:
        say(f'FAILED {plan}\n{traceback.format_exc()}')
        return False
    worse = verdict(*trials)
    lines = [f'{"FAILED" if worse else "passed"} {plan}']
    for name, trial in zip(('stock', 'plugin'), trials):
        ending = trial.ending if worse else trial.ending.partition(':')[0]
        lines.append(f'{name}: {"; ".join([ending, *trial.harm])}')
    if worse:
        lines.append(f'worse: {"; ".join(worse)}')
    say('\n    '.join(lines))
    return not worse


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        '--seeds',
        type=int,
        default=len(FAULTS),
        help='how many; the default meets each kind of fault once',
    )
    parser.add_argument('--first', type=int, default=0, help='seed')
    args = parser.parse_args()
    if args.seeds < 1 or args.first < 0:
        parser.error('--seeds must be at least 1, and --first at least 0')
    # Dying at once is safe: the rig's reaper ends every child.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    plans = [Plan(args.first + n) for n in range(args.seeds)]
    cloud, faults = Cloud(), {plan.fault for plan in plans}
    sides = each(lambda plugin: Side(cloud, plugin, faults), (False, True))
    results = each(lambda plan: passes(plan, sides), plans, len(FAULTS))
    print(f'{results.count(True)} passed, {results.count(False)} failed')
    return not all(results)


if __name__ == '__main__':
    sys.exit(main())

"""Runs seeded histories, a sweep, or histories from a file, and judges them.

With no option it runs CI's share: the histories in tests/explore/found.yaml,
the first histories of seed 0, and some of seed 1 with features off.
"""

import argparse
import collections
import concurrent.futures
import multiprocessing
import os
import pathlib
import shlex
import sys
import textwrap

import yaml

from tests.explore import features, generator, sweep, worker

_FOUND = pathlib.Path(__file__).with_name('found.yaml')
_CI_HISTORIES = 100
_CI_HISTORIES_WITH_FEATURES_OFF = 48
_COMMAND = 'tools/tox -e explore --'


def _count(text):
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f'{text!r} is not a whole number')
    return int(text)


def _parser():
    parser = argparse.ArgumentParser(prog=_COMMAND, description=__doc__)
    add = parser.add_argument
    add('--seed', type=_count, metavar='N', help='default: 0')
    add('--histories', type=_count, metavar='M', help='how many to run')
    add('--first', type=_count, default=0, metavar='K', help='skip so many')
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument(
        '--sweep',
        nargs='*',
        choices=list(sweep.WORKLOADS),
        metavar='WORKLOAD',
        help=f'all, or some of: {", ".join(sweep.WORKLOADS)}',
    )
    kind.add_argument(
        '--replay',
        type=pathlib.Path,
        metavar='FILE',
        help='a history as a failure prints it, or several by name',
    )
    add(
        '--features',
        choices=features.CHOICES,
        metavar='CHOICE',
        help='"core" for core alone, "no-FEATURE" for all but one, "switch" '
        'to switch some off in mid-history, or "each" for those in turn',
    )
    add('--no-shrink', action='store_true', help='print failures whole')
    add(
        '--trace',
        action='store_true',
        help="print each run's calls and events",
    )
    add(
        '--source', metavar='DIR', help='test the heat_fixes in this directory'
    )
    add('--jobs', type=_count, default=0, help='default: one for each core')
    return parser


def _seeded(seed, first, count):
    for number in range(first, first + count):
        yield worker.Case(
            f'seed {seed}, history {number}',
            generator.history(seed, number),
            f'--seed {seed} --first {number} --histories 1',
        )


def _replayed(path):
    stored = yaml.safe_load(path.read_text(encoding='utf-8'))
    named = stored if isinstance(stored, dict) else {path.name: stored}
    for number, (name, history) in enumerate(named.items()):
        again = f'--replay {shlex.quote(str(path))} --first {number}'
        must_finish = history[0].get('must_finish', False)
        is_a_test = path.resolve() == _FOUND.resolve()
        again += ' --histories 1'
        yield worker.Case(name, history, again, must_finish, is_a_test)


def _swept(pool, names):
    workloads = [sweep.WORKLOADS[name] for name in names]
    points = pool.map(worker.points_of, workloads)
    for name, workload, each in zip(names, workloads, points):
        for number, history in enumerate(sweep.histories(workload, each)):
            again = f'--sweep {shlex.quote(name)} --first {number}'
            title = f'sweep of {name}, history {number}'
            again += ' --histories 1'
            yield worker.Case(
                title, history, again, sweep.must_finish(history)
            )


def _with_features(choice, cases, first):
    """Yield each case with a choice of features.

    A case loses ``must_finish`` and ``must_meet_faults``, since with a feature
    off a fault may fail its operation or never be reached.
    """
    for number, case in enumerate(cases, first):
        history = features.apply(choice, case.history, number)
        again = f'{case.arguments} --features {choice}'
        yield worker.Case(case.name, history, again)


def _has_features(source):
    """Return False for release 1.1.0, which has no ``enabled_features``."""
    return not source or os.path.isfile(f'{source}/heat_fixes/features.py')


def _share_of_ci(first):
    more = _seeded(1, first, _CI_HISTORIES_WITH_FEATURES_OFF)
    return [
        *_replayed(_FOUND),
        *_seeded(0, first, _CI_HISTORIES),
        *_with_features('each', more, first),
    ]


def _cases(args, pool):
    """Return the cases to run, except any that the plugin is too old for."""
    cases = _asked(args, pool)
    if args.features:
        cases = _with_features(args.features, cases, args.first)
    return [
        case
        for case in cases
        if _has_features(args.source) or not features.are_chosen(case.history)
    ]


def _asked(args, pool):
    if args.sweep is not None:
        cases = _swept(pool, args.sweep or list(sweep.WORKLOADS))
    elif args.replay:
        cases = _replayed(args.replay)
    elif (args.seed, args.histories, args.features) == (None, None, None):
        return _share_of_ci(args.first)
    else:
        count = _CI_HISTORIES if args.histories is None else args.histories
        return list(_seeded(args.seed or 0, args.first, count))
    return list(cases)[args.first :][: args.histories]


def _as_text(history):
    style = {'default_flow_style': True, 'sort_keys': False, 'width': 10**6}
    return ''.join(f'- {yaml.safe_dump(line, **style)}' for line in history)


def _report(case, outcome, source):
    problems = (
        each[-1500:] if '\n  File' in each else textwrap.shorten(each, 400)
        for each in outcome.problems
    )
    source = f' --source {shlex.quote(source)}' if source else ''
    body = (
        _as_text(outcome.history)
        + ''.join(f'{each}\n' for each in problems)
        + f'Repeat it with: {_COMMAND} {case.arguments}{source}'
    )
    print(f'FAILED {case.name}\n{textwrap.indent(body, "  ")}', flush=True)


def _trace(pool, case):
    for stock, title in ((False, 'With the plugin'), (True, 'Stock Heat')):
        print(f'{title}, {case.name}:', flush=True)
        print(pool.submit(worker.trace, case.history, stock).result())


def _pool(jobs, source):
    os.environ['PYTHONHASHSEED'] = '0'  # or sets would change their order
    context = multiprocessing.get_context('spawn')
    own, cores = sorted(os.sched_getaffinity(0)), context.SimpleQueue()
    jobs = jobs or len(own)
    for number in range(jobs):
        cores.put(own[number % len(own)])
    return concurrent.futures.ProcessPoolExecutor(
        jobs, context, worker.start, [source, cores]
    )


def main():
    parser = _parser()
    args = parser.parse_args()
    if args.replay and not args.replay.is_file():
        parser.error(f'{args.replay} is not a file')
    if args.source and not os.path.isdir(f'{args.source}/heat_fixes'):
        parser.error(f'{args.source} has no heat_fixes directory')
    if args.features and not _has_features(args.source):
        parser.error(f'the plugin in {args.source} has no features')
    with _pool(args.jobs, args.source) as pool:
        cases = _cases(args, pool)
        for case in cases if args.trace else ():
            _trace(pool, case)
        shrinks = [not args.no_shrink] * len(cases)
        outcomes = pool.map(worker.judge, cases, shrinks)
        failed, excused = 0, collections.Counter()
        for number, (case, outcome) in enumerate(zip(cases, outcomes), 1):
            excused.update(outcome.excused)
            if outcome.problems:
                failed += 1
                _report(case, outcome, args.source)
            if number % 100 == 0:
                print(f'({number} of {len(cases)})', flush=True)
    for name, count in sorted(excused.items()):
        print(f'{count} met the exception "{name}"')
    print(f'{len(cases)} histories run, {failed} failed')
    return failed > 0


if __name__ == '__main__':
    sys.exit(main())

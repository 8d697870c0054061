"""Finds and runs the tests, in the suites' own virtual environment.

The arguments are a file to report to, the number of jobs and a regex. An empty
regex means the default choice.
"""

import concurrent.futures
import importlib
import multiprocessing
import re
import signal
import sys
import time
import unittest
from pathlib import Path

from tests.suites import choice

PACKAGES = ('heat_integrationtests.functional', 'heat_tempest_plugin.tests')
FAILED = 3  # the exit status; Python's own for a crash is 1
SECONDS = 900  # for a test: some of their waits have no limit

_tests = {}  # by name. Workers inherit them, as not all can be pickled.


def named(suite):
    for each in suite:
        if not isinstance(each, unittest.TestSuite):
            yield each.id().partition('[')[0], each
        elif type(each).__name__ == 'GabbiSuite':
            # The requests of one YAML file build on each other.
            first = next(iter(each))
            yield f'heat_tempest_plugin.tests.api.{first.test_base_name}', each
        else:
            yield from named(each)


def discover():
    for package in PACKAGES:
        start = Path(importlib.import_module(package).__file__).parent
        loader = unittest.TestLoader()
        yield from named(loader.discover(start, 'test_*.py', start.parents[1]))
        if loader.errors:
            sys.exit('\n'.join(loader.errors))


def among(patterns, name):
    return any(re.search(pattern, name) for pattern in patterns)


def select(regex):
    for pattern in (*choice.DEFAULT, *choice.ALONE, *choice.EXCLUDED):
        if not any(re.search(pattern, name) for name in _tests):
            sys.exit(f'choice.py names no test with {pattern}')
    wanted = [regex] if regex else choice.DEFAULT
    return [name for name in _tests if among(wanted, name)]


def give_up(*_):
    signal.alarm(60)  # the clean-ups may hang as well
    raise AssertionError(f'the test took over {SECONDS} s')


def run(name):
    """Return the seconds taken, and what went wrong."""
    result, started = unittest.TestResult(), time.monotonic()
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(SECONDS)
    unittest.TestSuite([_tests[name]]).run(result)
    signal.alarm(0)
    problems = [trace for _, trace in result.errors + result.failures]
    # A skip fails, so that no test drops out unseen: see choice.EXCLUDED.
    problems += [f'skipped: {reason}' for _, reason in result.skipped]
    if not problems and not (result.testsRun and result.wasSuccessful()):
        problems = ['nothing ran, or a failure was expected']
    return time.monotonic() - started, problems


def run_many(names, jobs):
    fork = multiprocessing.get_context('fork')
    with concurrent.futures.ProcessPoolExecutor(jobs, fork) as pool:
        futures = {pool.submit(run, name): name for name in names}
        for future in concurrent.futures.as_completed(futures):
            yield futures[future], *future.result()


def main(report, jobs, regex):
    _tests.update(discover())
    names = []
    for name in select(regex):
        reasons = [r for p, r in choice.EXCLUDED.items() if re.search(p, name)]
        if reasons:
            print(f'excluded {name}: {reasons[0]}', file=report)
        else:
            names.append(name)
    if not names:
        print('no test that can run matches', file=report)
        return FAILED
    alone = [name for name in names if among(choice.ALONE, name)]
    together = [name for name in names if name not in alone]
    failed = 0
    for group, at_once in ((together, jobs), (alone, 1)):
        for name, seconds, problems in run_many(group, at_once):
            failed += bool(problems)
            line = f'{"FAILED" if problems else "passed"} {name}'
            print(
                f'{line} ({seconds:.0f} s)', *problems, sep='\n', file=report
            )
    print(f'{len(names) - failed} passed, {failed} failed', file=report)
    return FAILED if failed else 0


if __name__ == '__main__':
    with open(sys.argv[1], 'a', buffering=1) as file:
        sys.exit(main(file, int(sys.argv[2]), sys.argv[3]))

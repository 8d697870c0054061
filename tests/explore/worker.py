"""What each of the explorer's processes does with a history."""

import os
import typing

from tests.explore import shrink, verdict

_simulator = None


class Case(typing.NamedTuple):
    name: str
    history: list
    arguments: str  # which repeat it
    must_finish: bool = False  # see Verdict
    must_meet_faults: bool = False


class Outcome(typing.NamedTuple):
    history: list  # which is the shortest that fails, if it was shrunk
    problems: list  # as text; none if the history has passed
    excused: set  # the names of the exceptions that it has met


def start(source, cores):
    """``cores`` is a queue. Threads that take turns are quicker on one."""
    global _simulator
    os.sched_setaffinity(0, {cores.get()})
    # Only here, since it puts its whole process on simulated time.
    from tests.explore.simulation import process

    _simulator = process.Simulator(source)


def points_of(workload):
    return verdict.Verdict(_simulator, workload).result.points


def trace(history, stock):
    result = _simulator.run(history, stock, traced=True)
    return result if isinstance(result, str) else ''


def judge(case, shrinks):
    history, must_finish = case.history, case.must_finish
    try:
        found = verdict.Verdict(_simulator, history, must_finish)
    except verdict.SimulationError as error:
        return Outcome(history, [f'The simulation failed. {error}'], set())
    if found.findings and shrinks:
        found = _shortest(found, must_finish)
    problems = [str(each) for each in found.findings]
    if case.must_meet_faults:
        problems += [
            f'This test has not met its fault: {line}'
            for index, line in enumerate(found.history)
            if 'fault' in line and index not in found.result.met
        ]
    return Outcome(found.history, problems, found.excused)


def _shortest(first, must_finish):
    """The verdict on the shortest history that has the first's problem."""
    failing, wanted = [first], min(first.findings)

    def still_fails(history):
        try:
            found = verdict.Verdict(_simulator, history, must_finish)
        except verdict.SimulationError:
            return False
        if any(
            (each.rule, each.problem) == (wanted.rule, wanted.problem)
            for each in found.findings
        ):
            failing.append(found)
        return failing[-1] is found

    shrink.shrink(first.history, still_fails)
    return failing[-1]

"""Judges a history: runs it with the plugin and, where in doubt, without."""

import functools

from tests.explore import exceptions
from tests.explore.rules import Finding

_ACTIONS = {'go back': 'UPDATE', 'retain': 'DELETE', 'abandon': 'DELETE', 'cancel': ''}


class SimulationError(Exception):
    """The fake or the explorer has failed, so nothing is known."""


def undisturbed(history):
    """The same operations, each in its turn and with no fault."""
    return [
        {key: value for key, value in line.items() if key != 'at'}
        if 'do' in line
        else {'fault': 'none'}  # so that each line keeps its index
        for line in history
    ]


class Verdict:
    """``findings`` fail the history; ``excused`` names each exception met.

    With ``must_finish``, what stock Heat finishes undisturbed is to be
    finished under the history's faults too.
    """

    def __init__(self, simulator, history, must_finish=False):
        self._simulator, self._must_finish = simulator, must_finish
        self.result = self._run(history, stock=False)
        self.history = self.result.history
        self.findings, self.excused = [], set()
        for finding in [*self.result.findings, *self._unfinished()]:
            if finding.rule == 1 and self._is_stocks_loss(finding):
                continue
            if name := exceptions.excuse(finding, self):
                self.excused.add(name)
            else:
                self.findings.append(finding)

    def _run(self, history, stock):
        result = self._simulator.run(history, stock)
        if isinstance(result, str):
            raise SimulationError(result)
        return result

    @functools.cached_property
    def stock(self):
        """Stock Heat's run of the same history."""
        return self._run(self.history, stock=True)

    @functools.cached_property
    def undisturbed(self):
        """Stock Heat's run of the same operations, with nothing in the way."""
        plain = undisturbed(self.history)
        is_same = plain == self.history
        return self.stock if is_same else self._run(plain, stock=True)

    def _is_stocks_loss(self, finding):
        return any(
            finding.key in {each.key for each in getattr(self, run).findings}
            for run in ('undisturbed', 'stock')
        )

    def _is_fair(self):
        """Whether stock Heat has met each fault that outlasts one call."""
        spared = self.result.met - self.stock.met
        return not any(
            'seconds' in self.history[index]
            or self.history[index]['fault'] == 'death'
            for index in spared
        )

    def _unfinished(self):
        """Rule 4: the first operation that only stock Heat has finished."""
        for index, ending in sorted(self.result.endings.items()):
            rank = _rank(ending)
            if index > len(self.history) or rank >= ending.best:
                continue
            # An operation that Heat's API has refused can be begun again.
            is_due = self._must_finish and ending.status != 'REFUSED'
            if is_due or (
                _true_rank(self.stock, index) > rank and self._is_fair()
            ):
                if _true_rank(self.undisturbed, index) > rank:
                    problem = f'ends in {ending.status}, unlike in stock Heat'
                    subject = f'the {ending.action}'
                    yield Finding(4, index, subject, problem, ending.reason)
                    return


def _rank(ending):
    """2 for an operation that was finished, and 1 if it was rolled back."""
    if not ending.status.endswith('COMPLETE'):
        return 0
    wanted = _ACTIONS.get(ending.action, ending.action.upper())
    return 2 if ending.status.startswith(wanted) else 1


def _true_rank(result, index):
    """Stock Heat has finished nothing if the cloud does not agree."""
    is_false = any(x.line == index and x.rule > 1 for x in result.findings)
    ending = result.endings.get(index)
    return 0 if is_false or not ending else _rank(ending)

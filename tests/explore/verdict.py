"""Judges a history: runs it with the plugin and, where in doubt, without."""

from tests.explore import exceptions
from tests.explore.rules import Finding

_ACTIONS = {
    'go back': 'UPDATE',
    'retain': 'DELETE',
    'abandon': 'DELETE',
    'cancel': '',
}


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
        self._stock_runs = {}
        self.result = self._run(history, stock=False)
        self.history = self.result.history
        self.findings, self.excused = [], set()
        for finding in self.result.findings:
            if finding.rule > 1 or not self.is_stocks_fault(finding):
                self._add(finding)
        for finding in self._unfinished():
            self._add(finding)

    @property
    def begun(self):
        """The index of each operation that Heat did not refuse, and ended."""
        endings = self.result.endings
        return [i for i in endings if endings[i].status != 'REFUSED']

    def _add(self, finding):
        if name := exceptions.excuse(finding, self):
            self.excused.add(name)
        else:
            self.findings.append(finding)

    def _run(self, history, stock, until=None):
        result = self._simulator.run(history, stock, until=until)
        if isinstance(result, str):
            raise SimulationError(result)
        return result

    def stock(self, disturbed=True, until=None):
        """Stock Heat's run, which may stop after the line ``until``."""
        history = self.history if disturbed else undisturbed(self.history)
        return self._stock_run(history, until)

    def _stock_run(self, history, until=None):
        runs = self._stock_runs.setdefault(str(history), {})
        if not (None in runs or until in runs):
            runs[until] = self._run(history, True, until)
        return runs.get(None) or runs[until]

    def stock_has(self, finding, disturbed=True):
        return _has(self.stock(disturbed), finding)

    def is_stocks_fault(self, finding):
        """Return whether stock Heat has a finding too, given a fair chance."""
        if self.stock_has(finding, False) or self.stock_has(finding):
            return True
        # Stock Heat may fail at one fault, and so never come to the next.
        # Or it may make a call less often, and is then to meet the first.
        met = self.stock().met
        rest = [
            {'fault': 'none'} if index in met else _at_the_first(line)
            for index, line in enumerate(self.history)
        ]
        # A fault that the plugin outlasts may also keep stock Heat from a race
        # with the next operation. That is no excuse for a loss.
        is_racing = finding.rule > 2 and self.result.overlaps
        return bool(self.result.met - met or is_racing) and _has(
            self._stock_run(rest), finding
        )

    def _is_fair(self, stock, index):
        """Whether stock Heat has met the same, but for one bad read."""
        ends = min(x for x in [*self.begun, 10**6] if x > index)
        met = {each for each in self.result.met if each < ends}
        if any('write' in self.history[each].get('at', '') for each in met):
            return False  # the same number is another step there
        overlaps = {each for each in self.result.overlaps if each < ends}
        if overlaps - stock.overlaps:
            return False  # its operations have not been at work together
        spared = (self.history[each] for each in met - stock.met)
        return all(
            ' GET ' in line.get('at', '')
            and 'seconds' not in line
            and line['fault'] not in ('death', 'restart')
            for line in spared
        )

    def _unfinished(self):
        """Rule 4: the first operation that only stock Heat has finished."""
        short = {
            index: ending
            for index, ending in sorted(self.result.endings.items())
            if index <= len(self.history) and _rank(ending) < ending.best
        }
        for index, ending in short.items():
            rank = _rank(ending)
            until = None if ending.action == 'delete' else max(short)
            # An operation that Heat's API has refused can be begun again.
            if not self._must_finish or ending.status == 'REFUSED':
                stock = self.stock(until=until)
                is_worse = _true_rank(stock, index) > rank
                if not (is_worse and self._is_fair(stock, index)):
                    continue
            if _true_rank(self.stock(False, until), index) > rank:
                problem = f'ends in {ending.status}, unlike in stock Heat'
                subject = f'the {ending.action}'
                yield Finding(4, index, subject, problem, ending.reason)
                return


def _at_the_first(line):
    if 'fault' in line and ' GET ' in line.get('at', ''):
        return line | {'at': line['at'].partition(' #')[0]}
    return line


def _has(result, finding):
    return any(
        x.key == finding.key and x.line <= finding.line
        for x in result.findings
    )


def _rank(ending):
    """2 for an operation that was finished, and 1 if it was rolled back."""
    if not ending.status.endswith('COMPLETE'):
        return 0
    wanted = _ACTIONS.get(ending.action, ending.action.upper())
    return 2 if ending.status.startswith(wanted) else 1


def _true_rank(result, index):
    """Stock Heat has finished nothing if the cloud does not agree."""
    ending = result.endings.get(index)
    if not ending:
        return 0
    # What a delete has left is counted when the history ends.
    last = 10**6 if ending.status == 'DELETE_COMPLETE' else index
    is_false = any(
        x.rule > 1 and index <= x.line <= last for x in result.findings
    )
    return 0 if is_false else _rank(ending)

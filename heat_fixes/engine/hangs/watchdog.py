"""Guard: finds the stacks that nothing will finish, and resumes or fails them.

In Heat 18 to 27 a convergence stack has no timer of its own. If its engine
dies or one message is lost, the stack stays IN_PROGRESS for good. Only a later
operation frees its resources (https://bugs.launchpad.net/bugs/1501161).

Every engine process runs a *round* on a timer:

1. It reads the stacks that are in progress.
2. It cleans up after the traversals that ended just as their engine died,
   which may mean beginning a rollback.
3. It has ``stall_finder.py`` examine the stacks, and examines the stalled
   ones again to be sure.
4. It resumes each stalled stack if the ``resume`` guard can, and otherwise
   marks the stack FAILED.

Several engines may find the same stack. A resume and a failure each begin with
a conditional write, so that only one engine acts.
"""

from __future__ import annotations

import functools
import time

from heat.engine.service import EngineService
from oslo_log import log as logging

from heat_fixes import clock, errors, features, opts
from heat_fixes.engine import db, failure, patch
from heat_fixes.engine.hangs import peers, stall_finder
from heat_fixes.engine.hangs.stall_finder import StalledStack, Watch
from heat_fixes.engine.hangs.stalls import Stall
from heat_fixes.engine.resume import takeover
from heat_fixes.liveness import exit_locks, judge, leaving
from heat_fixes.text import first_few

LOG = logging.getLogger(__name__)

# The seconds between two rounds.
INTERVAL = 10
# How many examinations in one round must find exactly the same stall before
# the watchdog acts on it, and the seconds between two of them.
LOOKS = 3
SECONDS_BETWEEN_EXAMINATIONS = 2
# The seconds between two reads of the whole stack table, which are costly
# because a stack's status has no index. Only such a read finds a stack whose
# engine died before it took a lock or created a sync point.
_FULL_SCAN_SECONDS = 120
# The stalls after which a stack is resumed, with the words for its event.
_RESUME_CAUSES = {
    Stall.ORPHANED: 'its engine stopped',
    Stall.ENGINE_LEFT: 'its engine stopped',
    Stall.MESSAGE_LOST: 'a message did not arrive',
}


class _Memory:
    """What this process's watchdog remembers from one round to the next."""

    def __init__(self) -> None:
        self.heartbeats = judge.HeartbeatTracker()
        self.idle_callers: set[db.IdleCallerRow] = set()  # of the last round
        self._watches: dict[tuple[str, str], Watch] = {}  # by stack, traversal
        self._has_scanned = False
        self._next_full_scan = 0.0

    def candidates(self) -> set[str] | None:
        """Return the IDs of the stacks that may be in progress.

        Return None when it is time to read the whole table.
        """
        if self._has_scanned and clock.now() < self._next_full_scan:
            watched = {stack_id for stack_id, _ in self._watches}
            return db.stacks_at_work() | watched
        self._next_full_scan = clock.now() + _FULL_SCAN_SECONDS
        return None

    def watch_only(self, stacks: list[db.StackRow]) -> None:
        """Watch the traversals of these stacks, and forget all others."""
        watches = {}
        for stack in stacks:
            key = stack.id, stack.traversal
            if key in self._watches:
                watches[key] = self._watches[key]
            else:
                watches[key] = Watch(clock.now(), saw_start=self._has_scanned)
        self._watches = watches
        self._has_scanned = True

    def watch_of(self, stack: db.StackRow) -> Watch:
        """Return what has been seen of a stack's current traversal."""
        return self._watches[stack.id, stack.traversal]


_memory = _Memory()


def patches() -> list[patch.Installable]:
    """Check what the guard calls, and return the patches that answer peers."""
    failure.require()
    patch.require(EngineService, 'reset_stack_status')
    return peers.patches()


@patch.around(EngineService, 'start')
def _start_timer(proceed: patch.Proceed, engine: EngineService) -> None:
    """Take the process's exit lock, and start its rounds.

    Heat calls ``start`` in each engine process, after the fork.
    """
    proceed()
    exit_locks.announce(engine.engine_id)
    tick = functools.partial(_tick, engine)
    first_delay = 1
    engine.manage_thread_grp.add_timer(INTERVAL, tick, first_delay)


@patch.around(EngineService, 'stop')
def _announce_stop(proceed: patch.Proceed, engine: EngineService) -> None:
    """Let other engines notice soon if this one is killed while it stops."""
    if engine.manage_thread_grp:  # whose timers Heat stops last
        beat = functools.partial(leaving.beat, engine.engine_id)
        engine.manage_thread_grp.add_timer(leaving.INTERVAL, beat)
    proceed()


def _tick(engine: EngineService) -> None:
    """Run a round, and log any exception, which would else end the timer."""
    try:
        exit_locks.refresh(engine.engine_id)
        scan(engine)
    except Exception:
        LOG.exception('The watchdog could not finish its round')


def scan(engine: EngineService) -> None:
    """Run one round: find the stalled stacks, and resume or fail each."""
    stacks = db.stacks_in_progress(_memory.candidates())
    _memory.watch_only(stacks)
    _finish_idle_traversals(engine)
    for stalled in _confirmed_stalls(engine, stacks):
        try:
            if stalled.stall in _RESUME_CAUSES:
                _resume(engine, stalled)
            else:
                _fail(engine, stalled)
        except Exception:  # one stack must not keep the round from the others
            LOG.exception('The watchdog could not act on %s', stalled.stack.id)


def _finish_idle_traversals(engine: EngineService) -> None:
    """Clean up after the traversals that ended just as their engine died.

    Such a traversal is not in progress, but still has its caller record. Begin
    its rollback if one was due, and otherwise delete the record. A live engine
    passes through the same state, so two rounds in a row must see it.
    """
    previous = _memory.idle_callers
    _memory.idle_callers = set(db.idle_callers())
    for row in previous & _memory.idle_callers:
        may_roll_back = row.has_failed and features.has_guard('resume')
        try:
            if may_roll_back and takeover.roll_back(engine, row):
                continue
        except errors.Blocked as why:
            LOG.warning('Stack %s is not rolled back: %s', row.id, why)
        except Exception:
            # Keystone may be down. The record stays for the next round.
            LOG.exception('The watchdog could not roll back %s', row.id)
            continue
        db.forget_caller(row.traversal)


def _confirmed_stalls(
    engine: EngineService, stacks: list[db.StackRow]
) -> set[StalledStack]:
    """Return the stalls that each of several examinations finds."""

    def examine(stacks: list[db.StackRow]) -> set[StalledStack]:
        found = stall_finder.find_stalled(
            stacks, _memory.watch_of, _memory.heartbeats, engine.engine_id
        )
        return set(found)

    stalled = examine(stacks)
    for _ in range(LOOKS - 1):
        if not stalled:
            break
        time.sleep(SECONDS_BETWEEN_EXAMINATIONS)
        stalled &= examine([found.stack for found in stalled])
    return stalled


def _resume(engine: EngineService, stalled: StalledStack) -> None:
    """Resume a stack. If that is refused and its engine has died, fail it."""
    stack = stalled.stack
    try:
        takeover.attempt(
            engine,
            stack,
            ready=stalled.ready,
            dead_engines=stalled.dead_engines,
            cause=_RESUME_CAUSES[stalled.stall],
        )
    except errors.Blocked as why:
        if stalled.stall is not Stall.ORPHANED:
            # The message may yet arrive, or the engine may yet finish.
            return
        failure.fail(
            engine,
            stack.id,
            stack.traversal,
            f'{_engine_died(stack)}, and it was not resumed: {why}',
            dead_engines=stalled.dead_engines,
        )


def _fail(engine: EngineService, stalled: StalledStack) -> None:
    """Mark a stalled stack FAILED, and say what it was waiting for."""
    stack = stalled.stack
    if stalled.stall is Stall.ENGINE_DIED:
        reason = _engine_died(stack)
    else:
        reason = 'Timed out'
    if stall_finder.runs_under_stack_lock(stack):
        failure.fail_legacy(engine, stack.id, reason)
        return
    if names := _names_of_ready_resources(stalled):
        reason += f' while waiting for {first_few(names)}'
    # An operation from before the watchdog started may have stalled long ago,
    # and is therefore never rolled back.
    roll_back = (
        opts.get().watchdog_rollback and _memory.watch_of(stack).saw_start
    )
    failure.fail(
        engine,
        stack.id,
        stack.traversal,
        reason,
        dead_engines=stalled.dead_engines,
        roll_back=roll_back,
    )


def _engine_died(stack: db.StackRow) -> str:
    """Return the status reason for a stack whose engine has died."""
    return f'Its engine died during stack {stack.action}'


def _names_of_ready_resources(stalled: StalledStack) -> list[str]:
    rows = db.resources([stalled.stack.id], locked_only=False)
    return sorted({row.name for row in rows if str(row.id) in stalled.ready})

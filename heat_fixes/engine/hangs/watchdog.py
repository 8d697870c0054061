"""Guard: finds the stacks that nothing will finish, and resumes or fails them.

In Heat 18 to 27 a convergence stack has no timer of its own. If its engine
dies or one message is lost, it stays IN_PROGRESS for good. Only a later
operation frees its resources (https://bugs.launchpad.net/bugs/1501161).
"""

from __future__ import annotations

import collections
import functools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from heat.engine import service
from oslo_config import cfg
from oslo_log import log as logging
from oslo_utils import timeutils

from heat_fixes import clock, errors, features, opts
from heat_fixes.engine import db, failure, patch, traversal
from heat_fixes.engine.hangs import peers, stalls
from heat_fixes.engine.hangs.stalls import Stall
from heat_fixes.engine.resume import takeover
from heat_fixes.liveness import exit_locks, judge

LOG = logging.getLogger(__name__)

INTERVAL = 10
# A stall is believed only if it is seen at each of these looks.
LOOKS, SECONDS_BETWEEN_LOOKS = 3, 2
# Heat has no index on a stack's status, so the whole table is seldom read. It
# alone shows a stack whose engine died before taking a lock or a sync point.
_FULL_SCAN_SECONDS = 120
_ONCE_UNDER_LOCK = 'CHECK', 'RESUME', 'SNAPSHOT', 'SUSPEND'
_RESUMABLE = {
    Stall.ORPHANED: 'its engine stopped',
    Stall.MESSAGE_LOST: 'a message did not arrive',
}


class StalledStack(NamedTuple):
    stack: Any
    due: frozenset[str]
    dead_engines: frozenset[str]
    stall: Stall = Stall.ENGINE_DIED


class _Watch:
    """What this process has seen of one traversal."""

    def __init__(self, since: float, from_its_start: bool) -> None:
        self.since = since
        self.from_its_start = from_its_start
        self.due: set[str] | None = None
        self.due_since: float | None = None
        self.resumes: int | None = None


class _Memory:
    def __init__(self) -> None:
        self.watches: dict[tuple[str, str], _Watch] = {}
        self.idle_callers: set[Any] = set()  # as of the last round
        self.heartbeats = judge.HeartbeatTracker()
        self._has_looked = False
        self._full_scan_at = 0.0

    def candidates(self) -> set[str] | None:
        """The IDs of the stacks that may be in progress. None for any."""
        if self._has_looked and clock.now() < self._full_scan_at:
            return db.stacks_at_work() | {key[0] for key in self.watches}
        self._full_scan_at = clock.now() + _FULL_SCAN_SECONDS
        return None

    def update(self, stacks: list[Any]) -> None:
        self.watches = {
            key: self.watches.get(key) or _Watch(clock.now(), self._has_looked)
            for key in ((stack.id, stack.traversal) for stack in stacks)
        }
        self._has_looked = True

    def of(self, stack: Any) -> _Watch:
        return self.watches[stack.id, stack.traversal]


_memory = _Memory()


def patches() -> list[patch.Installable]:
    failure.require()
    patch.require(service.EngineService, 'reset_stack_status')
    return peers.patches()


@patch.around(service.EngineService, 'start')
def _start(proceed: patch.Proceed, engine: Any) -> None:
    proceed()  # which runs in each worker, after the fork
    exit_locks.announce(engine.engine_id)
    tick = functools.partial(_tick, engine)
    engine.manage_thread_grp.add_timer(INTERVAL, tick, 1)


def _tick(engine: Any) -> None:
    try:
        exit_locks.refresh(engine.engine_id)
        scan(engine)
    except Exception:  # which would end the timer
        LOG.exception('The watchdog could not finish its round')


def scan(engine: Any) -> None:
    stacks = db.stacks_in_progress(_memory.candidates())
    _memory.update(stacks)
    _settle_callers(engine)
    stalled = set(_find_stalled(engine, stacks))
    for _ in range(LOOKS - 1):
        if stalled:
            time.sleep(SECONDS_BETWEEN_LOOKS)
            stalled &= set(
                _find_stalled(engine, [each.stack for each in stalled])
            )
    for found in stalled:
        try:
            _resume_or_fail(engine, found)
        except Exception:  # one stack must not shield the rest
            LOG.exception('The watchdog could not act on %s', found.stack.id)


def _settle_callers(engine: Any) -> None:
    """Finish with the traversals that ended as their engine died.

    A living engine passes through that state too, so two rounds must see it.
    """
    before = _memory.idle_callers
    _memory.idle_callers = set(db.idle_callers())
    for row in before & _memory.idle_callers:
        may_resume = row.has_failed and features.has_guard('resume')
        try:
            if may_resume and takeover.roll_back(engine, row):
                continue
        except errors.Blocked as why:
            LOG.warning('Stack %s is not rolled back: %s', row.id, why)
        except Exception:  # such as Keystone being down
            LOG.exception('The watchdog could not roll back %s', row.id)
            continue
        db.forget_caller(row.traversal)


def _find_stalled(engine: Any, stacks: list[Any]) -> Iterator[StalledStack]:
    if not stacks:
        return
    since = min(stack.started for stack in stacks)
    liveness = judge.Liveness(_memory.heartbeats, engine.engine_id, since)
    others, is_dead = peers.Peers(liveness), liveness.is_dead
    held = collections.defaultdict(list)
    for row in db.resources([s.id for s in stacks], locked_only=True):
        held[row.stack_id].append(row)
    for stack in stacks:
        if stack.locked_by and not is_dead(stack.locked_by):
            continue
        if _runs_under_its_lock(stack):
            if stack.locked_by:
                dead = frozenset([stack.locked_by])
                yield StalledStack(stack, frozenset(), dead)
            continue
        stale = [row for row in held[stack.id] if is_dead(row.engine_id)]
        living = [row for row in held[stack.id] if not is_dead(row.engine_id)]
        if found := _examine(others, stack, stale, living):
            yield found
        elif stack.traversal in others.owned:
            _memory.of(stack).due_since = None  # as while a hook holds it


def _runs_under_its_lock(stack: Any) -> bool:
    """Before Heat 26 a check or a suspend does, with no traversal."""
    return not stack.convergence or bool(
        stack.locked_by
        and stack.action in _ONCE_UNDER_LOCK
        and traversal.ready(stack) is None
    )


def _examine(
    others: peers.Peers, stack: Any, stale: list[Any], living: list[Any]
) -> StalledStack | None:
    watch, now, busy = _memory.of(stack), clock.now(), bool(living)
    timeout = cfg.CONF.stack_action_timeout
    if stack.timeout is not None:
        timeout = stack.timeout * 60
    if busy:  # Heat times out, and rolls back, once its request has returned
        timeout += opts.unsafe_request_timeout() + opts.get().request_timeout
    timed_out = now - watch.since >= timeout + stalls.TIMEOUT_GRACE
    resumable = not timed_out and (
        stack.resumes is not None and features.has_guard('resume')
    )
    engine_stopped = resumable and others.liveness.ended_since(stack.started)
    if busy and not (stale or timed_out or engine_stopped):
        watch.due_since = None
        return None
    due = traversal.ready(stack)
    if resumable and due is None and others.liveness.may_wake(stack.started):
        # Nothing fences the start of a traversal, and if two engines made it,
        # each would store and create the resources.
        return None
    if resumable and due:
        due -= {str(n) for row in living for n in (row.id, row.replaces)}
        if not due:
            watch.due_since = None
            return None
    changed = (due, stack.resumes) != (watch.due, watch.resumes)
    if watch.due_since is None or changed:
        watch.due, watch.resumes, watch.due_since = due, stack.resumes, now
    # A lock from before the traversal is no harm: Heat will take it over.
    stuck = {
        each
        for row in stale
        for each in (str(row.id), str(row.replaces))
        if each in (due or ())
    }
    seen = stalls.Observed(
        timeout,
        watched=now - watch.since,
        quiet=now - watch.due_since,
        overdue=timeutils.is_older_than(
            stack.started, timeout + stalls.TIMEOUT_GRACE
        ),
        locked_by_dead_engine=bool(stuck),
        locked_by_live_engine=busy,
        engine_crashed=engine_stopped
        or others.liveness.died_since(stack.started),
    )
    if resumable:
        if not stalls.is_lost(seen, cfg.CONF.periodic_interval, stack.resumes):
            return None
        # After a clean stop the message may only be late.
        died = seen.locked_by_dead_engine or others.liveness.died_since(
            stack.started
        )
        cause = Stall.ORPHANED if died else Stall.MESSAGE_LOST
        return _unowned(others, stack, due, stale, cause)
    stall = stalls.decide(seen, cfg.CONF.periodic_interval)
    stuck |= {str(row.id) for row in stale if str(row.replaces) in stuck}
    if stall and (timed_out or others.no_engine_owns(stack.traversal, stuck)):
        dead = frozenset(row.engine_id for row in stale)
        return StalledStack(stack, frozenset(due or ()), dead, stall)
    return None


def _unowned(
    others: peers.Peers,
    stack: Any,
    due: set[str] | None,
    stale: list[Any],
    cause: Stall,
) -> StalledStack | None:
    """The part of a traversal that no engine has in hand, if there is any."""
    active_ids = {each: {each} for each in due or ()}
    for row in db.resources([stack.id], locked_only=False):
        active_ids.get(str(row.replaces), set()).add(str(row.id))
    if not others.no_engine_owns(
        stack.traversal, set().union(*active_ids.values())
    ):
        # Such as a resource that is paused by a hook, and holds no lock.
        active_ids = {
            node: ids
            for node, ids in active_ids.items()
            if others.no_engine_owns(stack.traversal, ids)
        }
        if not active_ids:
            return None
    dead = frozenset(row.engine_id for row in stale)
    return StalledStack(stack, frozenset(active_ids), dead, cause)


def _resume_or_fail(engine: Any, found: StalledStack) -> None:
    stack, cause = found.stack, _RESUMABLE.get(found.stall)
    if not cause:
        _fail(engine, found)
        return
    try:
        takeover.attempt(engine, stack, found.due, found.dead_engines, cause)
    except errors.Blocked as why:
        if found.stall is Stall.MESSAGE_LOST:
            return  # it may yet arrive, and if not the timeout ends the stack
        died = f'Its engine died during stack {stack.action}'
        reason = f'{died}, and it was not resumed: {why}'
        dead = found.dead_engines
        failure.fail(engine, stack.id, stack.traversal, reason, None, dead)


def _fail(engine: Any, found: StalledStack) -> None:
    stack, reason = found.stack, 'Timed out'
    if found.stall is Stall.ENGINE_DIED:
        reason = f'Its engine died during stack {stack.action}'
    if _runs_under_its_lock(stack):
        failure.fail_legacy(engine, stack.id, reason)
        return
    rows = db.resources([stack.id], locked_only=False)
    if names := sorted({r.name for r in rows if str(r.id) in found.due}):
        more = f' and {len(names) - 10} more' if names[10:] else ''
        reason += f' while waiting for {", ".join(names[:10])}{more}'
    failure.fail(
        engine,
        stack.id,
        stack.traversal,
        reason,
        dead_engines=found.dead_engines,
        roll_back=opts.get().watchdog_rollback
        and _memory.of(stack).from_its_start,
    )

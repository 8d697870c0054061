"""Finds the stalled stacks among those in progress, for the watchdog.

This module gathers the facts: who holds the locks, which engines are dead, and
which resources are ready. A resource is *ready* when all that it depends on
has finished, and it has not finished itself. The rules in ``stalls.py`` then
judge those facts, and the engines are asked whether they have the work after
all. Nothing here changes a stack.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator
from typing import NamedTuple

from oslo_config import cfg
from oslo_utils import timeutils

from heat_fixes import clock, features, opts
from heat_fixes.engine import db, traversal
from heat_fixes.engine.hangs import peers, stalls
from heat_fixes.engine.hangs.stalls import Stall
from heat_fixes.liveness import judge

# Before Heat 26, even a convergence stack runs these actions under its stack
# lock, without a traversal.
_LOCKING_ACTIONS = 'CHECK', 'RESUME', 'SNAPSHOT', 'SUSPEND'


class StalledStack(NamedTuple):
    """A stack whose operation will not finish by itself."""

    stack: db.StackRow
    ready: frozenset[str]  # the IDs of the ready nodes that have stalled
    dead_engines: frozenset[str]  # those that hold any of the stack's locks
    stall: Stall


class Watch:
    """What this process has seen of one traversal, over several rounds.

    The times are by ``clock.now``, so that no other host's clock matters.
    """

    def __init__(self, first_seen: float, saw_start: bool) -> None:
        self.first_seen = first_seen
        # False if the traversal was in progress when the watchdog started.
        self.saw_start = saw_start
        self._ready: set[str] | None = None
        self._resumes: int | None = None
        self._quiet_since: float | None = None

    def note_activity(self) -> None:
        """Record that an engine is working on the traversal."""
        self._quiet_since = None

    def quiet_for(
        self, ready: set[str] | None, resumes: int | None, now: float
    ) -> float:
        """Record the traversal's state, and return for how long it has lasted.

        The time starts again when the ready nodes change, when the traversal
        is resumed, and after ``note_activity``.
        """
        has_changed = ready != self._ready or resumes != self._resumes
        if self._quiet_since is None or has_changed:
            self._ready = ready
            self._resumes = resumes
            self._quiet_since = now
        return now - self._quiet_since


def find_stalled(
    stacks: list[db.StackRow],
    watch_of: Callable[[db.StackRow], Watch],
    heartbeats: judge.HeartbeatTracker,
    own_engine_id: str,
) -> Iterator[StalledStack]:
    """Examine each of some stacks once, and yield those that seem stalled.

    ``watch_of`` returns the ``Watch`` of a stack's traversal. The watches and
    ``heartbeats`` remember earlier examinations, and are brought up to date.
    """
    if not stacks:
        return
    earliest_start = min(stack.started for stack in stacks)
    liveness = judge.Liveness(heartbeats, own_engine_id, earliest_start)
    engines = peers.Peers(liveness)
    locked_resources = collections.defaultdict(list)
    for row in db.resources([stack.id for stack in stacks], locked_only=True):
        locked_resources[row.stack_id].append(row)

    for stack in stacks:
        if stack.locked_by and not liveness.is_dead(stack.locked_by):
            continue
        if runs_under_stack_lock(stack):
            if stack.locked_by and not liveness.presumed_dead:
                yield StalledStack(
                    stack,
                    ready=frozenset(),
                    dead_engines=frozenset([stack.locked_by]),
                    stall=Stall.ENGINE_DIED,
                )
            continue
        watch = watch_of(stack)
        examination = _Examination(
            stack, locked_resources[stack.id], watch, engines
        )
        if stalled := examination.find_stall():
            yield stalled
        elif stack.traversal in engines.owned:
            # An engine has the work without a lock, as when a hook holds it.
            watch.note_activity()


def runs_under_stack_lock(stack: db.StackRow) -> bool:
    """Return whether a stack's operation has a stack lock and no traversal."""
    if not stack.convergence:
        return True
    if stack.locked_by and stack.action in _LOCKING_ACTIONS:
        return traversal.ready(stack) is None
    return False


class _Examination:
    """One examination of a convergence stack's traversal."""

    def __init__(
        self,
        stack: db.StackRow,
        locked_resources: list[db.ResourceRow],
        watch: Watch,
        engines: peers.Peers,
    ) -> None:
        self._stack = stack
        self._watch = watch
        self._engines = engines
        self._liveness = engines.liveness

        self._held_by_dead: list[db.ResourceRow] = []
        self._held_by_live: list[db.ResourceRow] = []
        self._dead_engines: set[str] = set()
        for row in locked_resources:
            holder = row.engine_id
            if holder is not None and self._liveness.is_dead(holder):
                self._held_by_dead.append(row)
                self._dead_engines.add(holder)
            else:
                self._held_by_live.append(row)

        self._now = clock.now()
        self._watched = self._now - watch.first_seen
        self._timeout = self._timeout_seconds()
        self._timed_out = self._watched >= self._timeout + stalls.TIMEOUT_GRACE

    def _timeout_seconds(self) -> float:
        """Return for how long the stack's operation may run."""
        if self._stack.timeout_minutes is None:
            timeout = cfg.CONF.stack_action_timeout
        else:
            timeout = self._stack.timeout_minutes * 60
        if self._held_by_live:
            # A live worker may be waiting for a reply. When its request has
            # returned, Heat itself times the stack out and rolls it back.
            timeout += opts.unsafe_request_timeout()
            timeout += opts.get().request_timeout
        return timeout

    def find_stall(self) -> StalledStack | None:
        """Return how the traversal has stalled, or None if it may go on."""
        resumes = self._stack.resumes
        if (
            resumes is not None  # the traversal's caller is stored
            and features.has_guard('resume')
            and not self._timed_out
        ):
            return self._find_work_to_resume(resumes)
        return self._find_reason_to_fail()

    def _find_work_to_resume(self, resumes: int) -> StalledStack | None:
        """Return the lost work of a traversal that can be resumed, if any."""
        stack, liveness = self._stack, self._liveness
        engine_stopped = liveness.ended_since(stack.started)
        if self._held_by_live and not (self._held_by_dead or engine_stopped):
            self._watch.note_activity()
            return None

        ready = traversal.ready(stack)
        if ready is None and liveness.may_wake(stack.started):
            # The traversal has not begun, and its engine may only be paused.
            # Nothing would stop that engine from beginning it too, and both
            # engines would then store and create the resources.
            return None
        if ready:
            ready -= {
                node_id
                for row in self._held_by_live
                for node_id in row.node_ids
            }
            if not ready:
                self._watch.note_activity()
                return None

        seen = self._observe(ready, engine_stopped)
        if not stalls.is_lost(seen, cfg.CONF.periodic_interval, resumes):
            return None
        if seen.locked_by_dead_engine or liveness.died_since(stack.started):
            is_presumed = bool(liveness.presumed_dead)
            stall = Stall.ENGINE_LEFT if is_presumed else Stall.ORPHANED
        else:
            # Even after an engine's clean stop, the message may only be late.
            stall = Stall.MESSAGE_LOST
        lost = self._not_in_any_engine(ready or set())
        return None if lost is None else self._stalled(lost, stall)

    def _find_reason_to_fail(self) -> StalledStack | None:
        """Return why a traversal that cannot be resumed must fail, if so."""
        if self._held_by_live and not (self._held_by_dead or self._timed_out):
            self._watch.note_activity()
            return None

        ready = traversal.ready(self._stack)
        seen = self._observe(ready, engine_stopped=False)
        stall = stalls.decide(seen, cfg.CONF.periodic_interval)
        if stall is None or (
            self._liveness.presumed_dead and not self._timed_out
        ):
            return None
        if self._timed_out or self._engines.no_engine_owns(
            self._stack.traversal, self._ready_but_held_by_dead(ready)
        ):
            return self._stalled(ready or set(), stall)
        return None

    def _observe(
        self, ready: set[str] | None, engine_stopped: bool
    ) -> stalls.Observed:
        """Update the watch, and return the facts for the rules to judge."""
        stack = self._stack
        return stalls.Observed(
            timeout=self._timeout,
            watched=self._watched,
            quiet=self._watch.quiet_for(ready, stack.resumes, self._now),
            overdue=timeutils.is_older_than(
                stack.started, self._timeout + stalls.TIMEOUT_GRACE
            ),
            locked_by_dead_engine=bool(self._ready_but_held_by_dead(ready)),
            locked_by_live_engine=bool(self._held_by_live),
            engine_ended=(
                engine_stopped or self._liveness.died_since(stack.started)
            ),
        )

    def _ready_but_held_by_dead(self, ready: set[str] | None) -> set[str]:
        """Return the IDs of the ready resources that a dead engine has locked.

        For a locked replacement, the result has both its own ID and that of
        its ready node. A dead engine's lock on a resource that is not ready is
        left from an earlier traversal. Such a lock does no harm, because Heat
        steals it when the resource's turn comes.
        """
        found: set[str] = set()
        for row in self._held_by_dead:
            if ready_ids := set(row.node_ids) & (ready or set()):
                found |= {*ready_ids, str(row.id)}
        return found

    def _not_in_any_engine(self, ready: set[str]) -> set[str] | None:
        """Return the ready nodes on which no engine is working.

        Return None if there is nothing to resume. An empty set means that no
        node is ready and no engine has the traversal, which has then stalled
        at its very start or end.
        """
        traversal_id = self._stack.traversal
        # An engine may know a node by the ID of the resource's replacement.
        ids_by_node = {node_id: {node_id} for node_id in ready}
        for row in db.resources([self._stack.id], locked_only=False):
            if str(row.replaces) in ids_by_node:
                ids_by_node[str(row.replaces)].add(str(row.id))

        all_ids = set().union(*ids_by_node.values())
        if self._engines.no_engine_owns(traversal_id, all_ids):
            return ready
        # An engine may have a part of the work, such as a resource that a hook
        # has paused and that holds no lock. Ask about each node by itself.
        lost = {
            node_id
            for node_id, ids in ids_by_node.items()
            if self._engines.no_engine_owns(traversal_id, ids)
        }
        return lost or None

    def _stalled(self, ready: set[str], stall: Stall) -> StalledStack:
        return StalledStack(
            self._stack, frozenset(ready), frozenset(self._dead_engines), stall
        )

"""Guard: fails the stacks that nothing will ever finish.

In Heat 18 to 27 a convergence stack has no timer of its own. If its engine
dies or one message is lost, it stays IN_PROGRESS for good.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from heat.engine import service
from oslo_config import cfg
from oslo_log import log as logging
from oslo_utils import timeutils

from heat_fixes.engine.support import failure, peers, records, seam, traversal

LOG = logging.getLogger(__name__)

INTERVAL = 15
# Heat's own timeout, which knows more, gets the first chance.
TIMEOUT_GRACE = 20
# A death is believed only if it is seen at each of these looks.
LOOKS, SECONDS_BETWEEN_LOOKS = 3, 3
# Before Heat 26 the other actions are not traversals and keep no start time.
_TRAVERSALS = ('ADOPT', 'CREATE', 'DELETE', 'RESTORE', 'ROLLBACK', 'UPDATE')


class Orphan(NamedTuple):
    stack: Any
    due: frozenset[str]
    dead_engines: frozenset[str]


def seams() -> list[Any]:
    failure.require()
    seam.require(service.EngineService, 'reset_stack_status')
    return [seam.Seam(service.EngineService, 'start', _start), *peers.seams()]


def _start(original: Any, engine: Any) -> None:
    original(engine)  # which runs in each worker, after the fork
    tick = functools.partial(_tick, engine)
    engine.manage_thread_grp.add_timer(INTERVAL, tick, INTERVAL)


def _tick(engine: Any) -> None:
    try:
        patrol(engine)
    except Exception:  # which would end the timer
        LOG.exception('The watchdog could not finish its round')


def patrol(engine: Any) -> None:
    stacks = records.stacks_in_progress()
    if not stacks:
        return
    converging = [stack for stack in stacks if stack.convergence]
    for stack in filter(_is_overdue, converging):
        if _is_traversal(stack):
            _fail(engine, stack, 'Timed out', traversal.due(stack) or set())

    orphans = set(_orphans(engine, converging))
    for _ in range(LOOKS - 1):
        if orphans:
            time.sleep(SECONDS_BETWEEN_LOOKS)
            orphans &= set(_orphans(engine, [each.stack for each in orphans]))
    for stack, due, dead in orphans:
        reason = f'Its engine died during stack {stack.action}'
        _fail(engine, stack, reason, due, dead)

    if legacy := [stack for stack in stacks if not stack.convergence]:
        # Heat frees a dead engine's legacy stacks, but only as it starts. It
        # would also fail one that is too new to have its lock.
        holders = records.lock_holders([stack.id for stack in legacy])
        others = _peers(engine, legacy)
        if len(holders) == len(legacy) and any(map(others.is_dead, holders)):
            engine.reset_stack_status()


def _is_overdue(stack: Any) -> bool:
    allowed = cfg.CONF.stack_action_timeout
    if stack.timeout is not None:
        allowed = stack.timeout * 60
    return timeutils.is_older_than(stack.started, allowed + TIMEOUT_GRACE)


def _is_traversal(stack: Any) -> bool:
    return stack.action in _TRAVERSALS or traversal.due(stack) is not None


def _has_begun(stack: Any) -> bool:
    """A new stack is IN_PROGRESS while Heat still waits for Keystone."""
    is_new = stack.action in ('ADOPT', 'CREATE')
    return traversal.due(stack) is not None or (
        not is_new and _is_traversal(stack)
    )


def _peers(engine: Any, stacks: list[Any]) -> peers.Peers:
    return peers.Peers(engine.engine_id, min(each.started for each in stacks))


def _orphans(engine: Any, stacks: list[Any]) -> Iterator[Orphan]:
    if not stacks:
        return
    others = _peers(engine, stacks)
    locked = records.resources([s.id for s in stacks], locked_only=True)
    for stack in stacks:
        held = [each for each in locked if each.stack_id == stack.id]
        stale = [each for each in held if others.is_dead(each.engine_id)]
        if _waits_on_the_dead(others, stack, stale) or (
            len(stale) == len(held) and _is_in_no_ones_hands(others, stack)
        ):
            due = frozenset(traversal.due(stack) or ())
            yield Orphan(stack, due, frozenset(row.engine_id for row in stale))


def _waits_on_the_dead(
    others: peers.Peers, stack: Any, stale: list[Any]
) -> bool:
    """A lock from before the traversal is no harm: Heat will take it over."""
    due = (stale and traversal.due(stack)) or set()
    for row in stale:
        ids = {str(row.id), str(row.replaces)}
        if ids & due and (
            others.was_alive_after(row.engine_id, stack.started)
            or others.all_disown(stack.traversal, ids)
        ):
            return True
    return False


def _is_in_no_ones_hands(others: peers.Peers, stack: Any) -> bool:
    """An engine can also die between resources, holding no lock."""
    return (
        others.died_since(stack.started)
        and _has_begun(stack)
        and others.all_disown(stack.traversal)
    )


def _fail(
    engine: Any,
    stack: Any,
    reason: str,
    due: set[str] | frozenset[str],
    dead_engines: frozenset[str] = frozenset(),
) -> None:
    try:
        rows = records.resources([stack.id], locked_only=False)
        names = sorted({row.name for row in rows if str(row.id) in due})
        if names:
            more = f' and {len(names) - 10} more' if names[10:] else ''
            reason += f' while waiting for {", ".join(names[:10])}{more}'
        failure.fail(
            engine, stack.id, stack.traversal, reason, None, dead_engines
        )
    except Exception:  # one stack must not shield the rest
        LOG.exception('The watchdog could not finish with stack %s', stack.id)

"""What the other engine processes are doing, and whether they are alive."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from concurrent import futures
from typing import Any

import cachetools
import oslo_messaging
from heat.common import context as contexts
from heat.engine import service
from heat.rpc import listener_client
from oslo_config import cfg

from heat_fixes import clock
from heat_fixes.engine import activity, db, patch
from heat_fixes.engine.hangs import stalls
from heat_fixes.liveness import exit_locks

_METHOD = 'heat_fixes_may_have'
# Heartbeats carry their writer's clock, so they only narrow the search.
_CLOCK_SKEW = datetime.timedelta(days=1)
# After a longer gap between looks, the database or this process was away.
_LONGEST_GAP = 90
_PINGS_AT_ONCE = 32


class HeartbeatTracker:
    """How long each heartbeat has been seen to stand still."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[object, float]] = {}
        self.looked_at = 0.0
        # Those not worth another ping until their heartbeat moves.
        self.unresponsive: set[tuple[str, object]] = set()
        # The engine that last claimed some work, by traversal and resources.
        self.owners: cachetools.LRUCache[object, str]
        self.owners = cachetools.LRUCache(4096)

    def look(self) -> None:
        if clock.now() - self.looked_at > _LONGEST_GAP:
            self._last.clear()
        self.looked_at = clock.now()

    def still_for(self, engine_id: str, beat: object) -> float:
        last = self._last.get(engine_id)
        if last is None or last[0] != beat:
            last = self._last[engine_id] = beat, clock.now()
        return clock.now() - last[1]


_tracker = HeartbeatTracker()


def patches() -> list[Any]:
    patch.require(listener_client.EngineListenerClient, 'is_alive')
    answer = patch.SetAttribute(service.EngineListener, _METHOD, _may_have)
    return [answer, *patch.declared_in(activity)]


def _may_have(
    listener: Any, ctxt: Any, traversal: str, resource_ids: list[str]
) -> bool:
    return activity.may_have(traversal, resource_ids)


class Peers:
    """One look at the engines that have run since a moment."""

    def __init__(self, own_id: str, since: datetime.datetime) -> None:
        self._own_id = own_id
        self._context = contexts.get_admin_context()
        self._answers: dict[str, bool] = {}
        self._dead = {own_id: False}
        self.owned: set[str] = set()  # traversals that an engine has claimed
        self._heartbeats = {
            row.id: row for row in db.engines_seen_since(since - _CLOCK_SKEW)
        }
        _tracker.look()
        for row in self._heartbeats.values():
            _tracker.still_for(row.id, row.seen)

    def is_dead(self, engine_id: str) -> bool:
        """It has exited, or its heartbeat has stopped and it does not answer.

        Either of those alone happens to a live engine: a database outage stops
        the first, and a graceful shutdown the second. While we cannot even
        reach ourselves the broker is down, and silence means nothing.
        """
        if engine_id not in self._dead:
            self._dead[engine_id] = self._has_stopped(engine_id)
        return self._dead[engine_id]

    def _has_stopped(self, engine_id: str) -> bool:
        row = self._heartbeats.get(engine_id)
        interval = row.report_interval if row else cfg.CONF.periodic_interval
        still = _tracker.still_for(engine_id, row and row.seen)
        return exit_locks.has_exited(engine_id) or (
            still >= stalls.silence_allowed(interval)
            and self._is_silent(engine_id)
        )

    def _is_silent(self, engine_id: str) -> bool:
        row = self._heartbeats.get(engine_id)
        key = engine_id, row and row.seen
        if (
            key not in _tracker.unresponsive
            and self._answers_ping(self._own_id)
            and not self._answers_ping(engine_id)
        ):
            _tracker.unresponsive.add(key)
        return key in _tracker.unresponsive

    def ended_since(
        self, moment: datetime.datetime, cleanly_too: bool = True
    ) -> bool:
        """A clean stop finishes the work in hand, but can lose a message."""
        return any(
            (moment - row.seen).total_seconds() <= row.report_interval
            and (cleanly_too or not row.deleted_at)
            and self.is_dead(row.id)
            for row in self._heartbeats.values()
        )

    def died_since(self, moment: datetime.datetime) -> bool:
        return self.ended_since(moment, cleanly_too=False)

    def may_wake(self, since: datetime.datetime) -> bool:
        """Whether one that has fallen silent since is not known to be gone."""
        return any(
            (since - row.seen).total_seconds() <= row.report_interval
            and not (row.deleted_at or exit_locks.has_exited(row.id))
            and self.is_dead(row.id)
            for row in self._heartbeats.values()
        )

    def no_engine_owns(
        self, traversal: str, resource_ids: Iterable[str] = ()
    ) -> bool:
        """Whether every live engine is sure that it has no such work.

        Resources are named when a dead engine holds them, which is proof
        enough not to wait for one that is merely silent.
        """
        work = {'traversal': traversal, 'resource_ids': list(resource_ids)}
        key = traversal, frozenset(work['resource_ids'])
        if not self._answers_ping(self._own_id):
            return False
        # The last owner is likely to be the only one that has to be asked.
        last = _tracker.owners.pop(key, None)
        if last and self._ask(last, key, work):
            return False
        for engine_id in {self._own_id, *self._heartbeats}:
            row = self._heartbeats.get(engine_id)
            # A starting engine also strikes off live ones that are late.
            if self.is_dead(engine_id) or (
                row and row.deleted_at and self._is_silent(engine_id)
            ):
                continue
            if not self._answers_ping(engine_id):
                if work['resource_ids']:
                    continue
                return False
            if self._ask(engine_id, key, work) is not False:
                return False
        return True

    def _ask(
        self, engine_id: str, key: object, work: dict[str, Any]
    ) -> bool | None:
        """Whether an engine has some work. None if it does not say."""
        client = listener_client.EngineListenerClient(engine_id)._client
        try:
            has_it = client.call(self._context, _METHOD, **work)
        except oslo_messaging.MessagingException:
            return None  # it is busy, or runs without the plugin
        if has_it:
            _tracker.owners[key] = engine_id
            self.owned.add(work['traversal'])
        return bool(has_it)

    def _answers_ping(self, engine_id: str) -> bool:
        """Each silent engine costs a timeout, so all are asked at once."""
        if engine_id not in self._answers:
            asked = {engine_id}
            if engine_id != self._own_id:
                asked |= {
                    row.id
                    for row in self._heartbeats.values()
                    if (row.id, row.seen) not in _tracker.unresponsive
                } - self._answers.keys()
            with futures.ThreadPoolExecutor(_PINGS_AT_ONCE) as pool:
                self._answers.update(zip(asked, pool.map(_ping, asked)))
            _tracker.looked_at = clock.now()  # our own pings are no gap
        return self._answers[engine_id]


def _ping(engine_id: str) -> bool:
    client = listener_client.EngineListenerClient(engine_id)
    return client.is_alive(contexts.get_admin_context())

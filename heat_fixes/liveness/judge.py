"""Decides whether an engine process is alive, for the whole plugin.

There are three pieces of evidence: the engine's exit lock, its answer to a
ping, and its heartbeat in Heat's ``service`` table. They allow three verdicts.

dead
    The engine has exited. Or its heartbeat has stood still for long, and it
    does not answer either. Only this verdict lets another engine take its work
    or fail its stacks. ``Liveness.is_dead`` gives it.
    An engine that was told to stop counts as dead much sooner. That is enough
    to resume its work, but not yet to fail it: see ``presumed_dead``.
responsive
    The engine has not exited, and answers a ping. Only then is it worth
    waiting for. ``is_responsive`` gives this verdict.
neither
    The engine is silent, and may be paused or shutting down.
"""

from __future__ import annotations

import datetime
from concurrent import futures
from typing import NamedTuple

import sqlalchemy as sql
from heat.common import context as contexts
from heat.rpc import listener_client
from oslo_config import cfg

from heat_fixes import clock, compat, database
from heat_fixes.liveness import exit_locks, leaving

# A heartbeat has its writer's clock, which is trusted only this far.
_CLOCK_SKEW = datetime.timedelta(days=1)
# If heartbeats were not read for more seconds than this, the database or this
# process was away, and what was seen before proves nothing.
_LONGEST_GAP = 90
# How many engines are pinged in parallel.
_PINGS_AT_ONCE = 32


class Heartbeat(NamedTuple):
    """An engine's row in Heat's ``service`` table."""

    id: str
    report_interval: int
    seen: datetime.datetime
    deleted_at: datetime.datetime | None  # set by a clean stop
    host: str
    topic: str

    def is_recent(self, now: datetime.datetime) -> bool:
        """Return whether the engine looks alive, for a report.

        This trusts the clocks of other hosts, so nothing may act on it.
        """
        age = (now - self.seen).total_seconds()
        return age < silence_allowed(self.report_interval)


def silence_allowed(interval: float) -> float:
    """Return for how many seconds a live engine's heartbeat may stand still.

    An engine can be paused just before a beat is due, so a pause of two
    intervals shows as three.
    """
    return 3 * interval + 20


def is_responsive(engine_id: str) -> bool:
    """Return whether an engine has not exited, and answers a ping."""
    return not exit_locks.has_exited(engine_id) and _ping(engine_id)


def not_stopped(now: datetime.datetime) -> list[Heartbeat]:
    """Return the engines of the last day that have not stopped cleanly."""
    return [row for row in _heartbeats_since(now) if not row.deleted_at]


def _heartbeats_since(moment: datetime.datetime) -> list[Heartbeat]:
    """Return the heartbeats that may be later than a moment, given skew."""
    service = compat.database('models').Service
    seen = sql.func.coalesce(service.updated_at, service.created_at)
    query = sql.select(
        service.engine_id,
        service.report_interval,
        seen.label('seen'),
        service.deleted_at,
        service.host,
        service.topic,
    ).where(seen >= moment - _CLOCK_SKEW)
    return [Heartbeat(*row) for row in database.rows(query)]


def _ping(engine_id: str) -> bool:
    client = listener_client.EngineListenerClient(engine_id)
    return client.is_alive(contexts.get_admin_context())


class _Sighting(NamedTuple):
    beat: object  # the time in the engine's row, or None if it has no row
    first_seen: float  # by clock.now()


class HeartbeatTracker:
    """Remembers for how long each heartbeat has been seen to stand still."""

    def __init__(self) -> None:
        self._last: dict[str, _Sighting] = {}
        self.read_at = 0.0
        # The engines that are not pinged again until their heartbeat moves,
        # each with that heartbeat.
        self.unresponsive: set[tuple[str, object]] = set()

    def start_reading(self) -> None:
        """Note that heartbeats are read now, and forget all after a gap."""
        if clock.now() - self.read_at > _LONGEST_GAP:
            self._last.clear()
        self.read_at = clock.now()

    def still_for(self, engine_id: str, beat: object) -> float:
        """Record a heartbeat, and return for how long it has been the same."""
        last = self._last.get(engine_id)
        if last is None or last.beat != beat:
            last = self._last[engine_id] = _Sighting(beat, clock.now())
        return clock.now() - last.first_seen


class Liveness:
    """One reading of the engines that have run since a moment.

    Each engine is pinged and judged at most once for a reading.
    """

    def __init__(
        self, tracker: HeartbeatTracker, own_id: str, since: datetime.datetime
    ) -> None:
        self.own_id = own_id
        self.heartbeats = {row.id: row for row in _heartbeats_since(since)}
        # The engines that count as dead only because they fell silent after
        # being told to stop. They may still be finishing their work, so while
        # there are any, no stack is failed before its timeout.
        self.presumed_dead: set[str] = set()
        self._tracker = tracker
        self._answers: dict[str, bool] = {}
        self._dead = {own_id: False}
        tracker.start_reading()
        for row in self.heartbeats.values():
            tracker.still_for(row.id, row.seen)

    def is_dead(self, engine_id: str) -> bool:
        """Return whether an engine has exited, or shows no sign of life.

        Unless it is known to have exited, its heartbeat must have stopped and
        it must have missed a ping. Either alone happens to a live engine: a
        database outage stops its heartbeat, and a graceful shutdown stops its
        answers.
        """
        if engine_id not in self._dead:
            has_exited = exit_locks.has_exited(engine_id)
            self._dead[engine_id] = has_exited or self._has_stopped(engine_id)
        return self._dead[engine_id]

    def _has_stopped(self, engine_id: str) -> bool:
        """Return whether an engine has neither a heartbeat nor an answer."""
        row = self.heartbeats.get(engine_id)
        interval = row.report_interval if row else cfg.CONF.periodic_interval
        still = self._tracker.still_for(engine_id, row and row.seen)
        if still >= silence_allowed(interval):
            return self.is_silent(engine_id)
        if row is None or row.topic != leaving.TOPIC:
            return False
        if still < leaving.SILENCE_ALLOWED or not self.is_silent(engine_id):
            return False
        if not row.deleted_at:  # which would show that its stop has ended
            self.presumed_dead.add(engine_id)
        return True

    def is_silent(self, engine_id: str) -> bool:
        """Return whether an engine has missed a ping since its last beat.

        While this engine cannot even reach itself, the broker is down and a
        missed ping does not count.
        """
        row = self.heartbeats.get(engine_id)
        key = engine_id, row and row.seen
        if (
            key not in self._tracker.unresponsive
            and self.answers_ping(self.own_id)
            and not self.answers_ping(engine_id)
        ):
            self._tracker.unresponsive.add(key)
        return key in self._tracker.unresponsive

    def answers_ping(self, engine_id: str) -> bool:
        """Return whether an engine answers a ping.

        Each silent engine costs a timeout, so all are pinged at once.
        """
        if engine_id not in self._answers:
            asked = {engine_id}
            if engine_id != self.own_id:
                asked |= {
                    row.id
                    for row in self.heartbeats.values()
                    if (row.id, row.seen) not in self._tracker.unresponsive
                } - self._answers.keys()
            with futures.ThreadPoolExecutor(_PINGS_AT_ONCE) as pool:
                self._answers.update(zip(asked, pool.map(_ping, asked)))
            self._tracker.read_at = clock.now()  # our own pings are no gap
        return self._answers[engine_id]

    def ended_since(self, moment: datetime.datetime) -> bool:
        """Return whether an engine that ran at or after a moment is dead.

        That includes a clean stop, which finishes the engine's current work
        but can lose a message.
        """
        return any(self.is_dead(row.id) for row in self._running(moment))

    def died_since(self, moment: datetime.datetime) -> bool:
        """Return whether an engine that ran since a moment is dead.

        Unlike in ``ended_since``, a clean stop does not count.
        """
        return any(
            not row.deleted_at and self.is_dead(row.id)
            for row in self._running(moment)
        )

    def may_wake(self, moment: datetime.datetime) -> bool:
        """Return whether an engine that ran since a moment may only be paused.

        Such an engine counts as dead, but is not known to have exited.
        """
        return any(
            not (row.deleted_at or exit_locks.has_exited(row.id))
            and self.is_dead(row.id)
            for row in self._running(moment)
        )

    def _running(self, moment: datetime.datetime) -> list[Heartbeat]:
        """Return the engines that were running at a moment, or later."""
        return [
            row
            for row in self.heartbeats.values()
            if (moment - row.seen).total_seconds() <= row.report_interval
        ]

"""What the other engine processes are doing, and whether they are alive."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from typing import Any

import oslo_messaging
from heat.common import context as contexts
from heat.engine import service
from heat.rpc import listener_client
from oslo_config import cfg
from oslo_utils import timeutils

from heat_fixes.engine.support import activity, records, seam

_METHOD = 'heat_fixes_may_have'


def seams() -> list[Any]:
    seam.require(listener_client.EngineListenerClient, 'is_alive')
    answer = seam.Replacement(service.EngineListener, _METHOD, _may_have)
    return [answer, *activity.seams()]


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
        slack = datetime.timedelta(seconds=2 * cfg.CONF.periodic_interval)
        self._heartbeats = {
            row.id: row for row in records.engines_seen_since(since - slack)
        }

    def is_dead(self, engine_id: str) -> bool:
        """Its heartbeat in the database has stopped, and it does not answer.

        Either alone happens to a live engine: a database outage stops the
        first, and a graceful shutdown the second. While we cannot even reach
        ourselves the broker is down, and silence means nothing.
        """
        row = self._heartbeats.get(engine_id)
        beating = row and not timeutils.is_older_than(
            row.seen, 1.25 * row.report_interval
        )
        return (
            not (beating or engine_id == self._own_id)
            and self._answers_ping(self._own_id)
            and not self._answers_ping(engine_id)
        )

    def died_since(self, moment: datetime.datetime) -> bool:
        return any(
            (moment - row.seen).total_seconds() <= row.report_interval
            and self.is_dead(row.id)
            for row in self._heartbeats.values()
        )

    def was_alive_after(
        self, engine_id: str, moment: datetime.datetime
    ) -> bool:
        row = self._heartbeats.get(engine_id)
        return row is not None and row.seen > moment

    def all_disown(
        self, traversal: str, resource_ids: Iterable[str] = ()
    ) -> bool:
        """Whether every live engine is sure that it has no such work."""
        work = {'traversal': traversal, 'resource_ids': list(resource_ids)}
        for engine_id in {self._own_id, *self._heartbeats}:
            if self.is_dead(engine_id):
                continue
            client = listener_client.EngineListenerClient(engine_id)._client
            try:
                if client.call(self._context, _METHOD, **work):
                    return False
            except oslo_messaging.MessagingException:
                return False  # busy, or without the plugin
        return True

    def _answers_ping(self, engine_id: str) -> bool:
        if engine_id not in self._answers:
            client = listener_client.EngineListenerClient(engine_id)
            self._answers[engine_id] = client.is_alive(self._context)
        return self._answers[engine_id]

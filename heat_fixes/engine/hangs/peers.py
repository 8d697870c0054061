"""Asks the engines whether any of them is working on a traversal."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import cachetools
import oslo_messaging
from heat.common import context as contexts
from heat.engine import service
from heat.rpc import listener_client

from heat_fixes.engine import activity, patch
from heat_fixes.liveness.judge import Liveness

# The RPC method with which engines of every release ask each other.
_METHOD = 'heat_fixes_may_have'


class _Work(NamedTuple):
    traversal: str
    resource_ids: frozenset[str]  # empty for any of the traversal's work


# The engine that last said that it had some work.
_last_owners: cachetools.LRUCache[_Work, str] = cachetools.LRUCache(4096)


def patches() -> list[patch.Installable]:
    """Return the patches with which this engine answers the others."""
    patch.require(listener_client.EngineListenerClient, 'is_alive')
    answer = patch.SetAttribute(service.EngineListener, _METHOD, _may_have)
    return [answer, *patch.declared_in(activity)]


def _may_have(
    listener: service.EngineListener,
    ctxt: contexts.RequestContext,
    traversal: str,
    resource_ids: list[str],
) -> bool:
    """Answer another engine's question, as a method of Heat's listener."""
    return activity.may_have(traversal, resource_ids)


class Peers:
    """The engines in one reading of ``Liveness``, this one included."""

    def __init__(self, liveness: Liveness) -> None:
        self.liveness = liveness
        self.owned: set[str] = set()  # traversals that an engine has claimed
        self._context = contexts.get_admin_context()

    def no_engine_owns(
        self, traversal: str, resource_ids: Iterable[str] = ()
    ) -> bool:
        """Return whether every live engine is sure that it lacks some work.

        Without ``resource_ids``, the work is any of the traversal, and an
        engine that is silent but not dead may have it. With ``resource_ids``,
        an engine that does not answer a ping is passed over.
        """
        liveness = self.liveness
        work = _Work(traversal, frozenset(resource_ids))
        if not liveness.answers_ping(liveness.own_id):  # the broker is down
            return False
        # The last owner is likely to be the only one that has to be asked.
        last = _last_owners.pop(work, None)
        if last and self._ask(last, work):
            return False
        for engine_id in {liveness.own_id, *liveness.heartbeats}:
            row = liveness.heartbeats.get(engine_id)
            # The row alone does not prove a clean stop, because an engine that
            # starts also deletes the rows of live engines that are late.
            if liveness.is_dead(engine_id) or (
                row and row.deleted_at and liveness.is_silent(engine_id)
            ):
                continue
            if not liveness.answers_ping(engine_id):
                if work.resource_ids:
                    continue
                return False
            if self._ask(engine_id, work) is not False:
                return False
        return True

    def _ask(self, engine_id: str, work: _Work) -> bool | None:
        """Return whether an engine has some work, or None if it is silent."""
        traversal, resource_ids = work
        client = listener_client.EngineListenerClient(engine_id)._client
        try:
            has_it = client.call(
                self._context,
                _METHOD,
                traversal=traversal,
                resource_ids=list(resource_ids),
            )
        except oslo_messaging.MessagingException:
            return None  # it is busy, or runs without the plugin
        if has_it:
            _last_owners[work] = engine_id
            self.owned.add(traversal)
        return bool(has_it)

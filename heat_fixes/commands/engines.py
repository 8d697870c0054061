"""Asks the engines, over Heat's message bus, what each of them runs.

The engines are the rows of Heat's ``service`` table. The ``status`` guard is
what answers in an engine.
"""

from __future__ import annotations

import contextlib
import datetime
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import oslo_messaging
from heat.common import context as contexts
from heat.common import messaging
from heat.rpc import listener_client
from oslo_config import cfg
from oslo_messaging import opts as messaging_opts
from oslo_utils import timeutils

from heat_fixes.liveness import judge

# The states of an engine.
UP = 'up'  # it has answered
SILENT = 'silent'  # it has not answered, but its last heartbeat is recent
DEAD = 'dead'  # it has not answered, and its heartbeat has stopped

# What stands for the version of a plugin that cannot describe itself.
UNKNOWN_VERSION = 'unknown'

# For how many seconds the engines are waited for. All are asked at once.
_WAIT_SECONDS = 3
# The most engines that are asked. Those with the newest heartbeats come first,
# because an engine that crashes at each start leaves a row every time.
_MOST_ASKED = 1000

_Answer = dict[str, Any]


class Engine(NamedTuple):
    """One engine process. The fields from ``process`` on are its answer."""

    host: str
    engine_id: str
    state: str
    process: int | None = None
    # None if the engine lacks the plugin, or has not answered.
    version: str | None = None
    features: list[str] | None = None
    # The guards that are off although their features are on.
    guards_off: list[str] | None = None
    options: dict[str, object] | None = None
    # The number of rescues of each cause since the process started.
    rescues: dict[str, int] | None = None

    @property
    def settings(self) -> dict[str, object]:
        """Return all that should be the same in every engine, by name."""
        return {
            'version': self.version,
            'features': self.features,
            'guards_off': self.guards_off,
            **(self.options or {}),
        }


def ask_all() -> list[Engine]:
    """Return the engines of the last day that have not stopped cleanly."""
    now = timeutils.utcnow()
    rows = sorted(judge.not_stopped(now), key=lambda row: row.seen)
    answers = _answers([row.id for row in rows[-_MOST_ASKED:]])
    fleet = [_as_engine(row, answers.get(row.id), now) for row in rows]
    return sorted(fleet, key=lambda engine: (engine.host, engine.process or 0))


def differences(fleet: list[Engine]) -> list[str]:
    """Return the names of the settings in which the plugins disagree."""
    settings = [engine.settings for engine in fleet if engine.version]
    values: dict[str, set[str]] = {}
    for each in settings:
        for name, value in each.items():
            if value is not None:  # an old release tells only its version
                values.setdefault(name, set()).add(repr(value))
    return [name for name in values if len(values[name]) > 1]


def _as_engine(
    row: judge.Heartbeat, answer: _Answer | None, now: datetime.datetime
) -> Engine:
    if answer is None:
        return Engine(row.host, row.id, SILENT if row.is_recent(now) else DEAD)
    # A later release may answer with more fields.
    known = {name: answer[name] for name in answer.keys() & Engine._fields}
    return Engine(row.host, row.id, UP, **known)


def _answers(engine_ids: list[str]) -> dict[str, _Answer]:
    """Ask some engines at once, and return the answers that come in time."""
    _set_up_messaging()
    answers: dict[str, _Answer] = {}

    def ask(engine_id: str) -> None:
        # The drivers have errors of their own. Each means no more answers.
        with contextlib.suppress(Exception):
            for answer in _ask(engine_id):
                answers[engine_id] = answer

    # A thread may never end, since oslo.messaging waits without limit for a
    # broker that is down. A pool's threads would hold up the command's exit.
    threads = [
        threading.Thread(target=ask, args=[engine_id], daemon=True)
        for engine_id in engine_ids
    ]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + _WAIT_SECONDS
    for thread in threads:
        thread.join(deadline - time.monotonic())
    return dict(answers)


def _set_up_messaging() -> None:
    """Prepare Heat's RPC transport, with a reply queue of its own.

    With ``use_queue_manager``, the name of a reply queue comes from the
    configuration. This command could then take the queue of a running engine.
    """
    for group, options in messaging_opts.list_opts():
        for option in options:
            if option.name == 'use_queue_manager':
                cfg.CONF.register_opt(option, group)
                cfg.CONF.set_override(option.name, False, group)
    try:
        messaging.setup()
    except ValueError:
        # The text of this error can show the password.
        raise cfg.Error('transport_url is not a valid URL') from None


def _ask(engine_id: str) -> Iterator[_Answer]:
    """Yield an engine's answer, and then a better one if there is time.

    The answer of an engine without the plugin is empty.
    """
    listener = listener_client.EngineListenerClient(engine_id)
    client = listener._client.prepare(timeout=_WAIT_SECONDS)
    context = contexts.get_admin_context()
    try:
        yield client.call(context, 'heat_fixes_status')
    except oslo_messaging.RemoteError:  # It lacks the method.
        yield {}
        # The watchdog of every release answers this, and stock Heat raises.
        client.call(
            context, 'heat_fixes_may_have', traversal='', resource_ids=[]
        )
        yield {'version': UNKNOWN_VERSION}

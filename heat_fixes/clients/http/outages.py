"""Which endpoints are down, so that one caller probes and the rest wait.

Each project has its own view: a gateway may fail one project's requests and
pass another's.
"""

from __future__ import annotations

import threading
from collections.abc import Callable

from heat_fixes import clock

_LONGEST_PAUSE = 10
_PROBES_ALONE_SECONDS = 45
# With no one watching for this long, the endpoint may have come and gone.
_LAPSE_SECONDS = 60


class Outage:
    def __init__(self) -> None:
        self.began = self.next_probe = self.request_failed_at = clock.now()
        self.problem = ''
        self._met: dict[object, float] = {}

    @property
    def rests_on_probes(self) -> bool:
        """A gateway may pass every request but the probe."""
        return clock.now() - self.request_failed_at > _PROBES_ALONE_SECONDS

    def met_at(self, operation_id: object) -> float:
        """When a stack operation first ran into this outage."""
        return self._met.setdefault(operation_id, clock.now())


_outages: dict[tuple[str, str], Outage] = {}
_lock = threading.Lock()


class Endpoint:
    """``probe`` says whether the service answers a request for no object."""

    def __init__(
        self, project: str, url: str, probe: Callable[[], bool]
    ) -> None:
        self._key = project, url
        self._probe = probe

    def outage(self) -> Outage | None:
        with _lock:
            for key, each in list(_outages.items()):
                if clock.now() > each.next_probe + _LAPSE_SECONDS:
                    del _outages[key]
            return _outages.get(self._key)

    def take_turn(self, outage: Outage) -> bool:
        """Whether the caller is the one to try next."""
        with _lock:
            mine = clock.now() >= outage.next_probe
            if mine:
                outage.next_probe = clock.now() + _LONGEST_PAUSE
            return mine

    def answered(self) -> None:
        with _lock:
            _outages.pop(self._key, None)

    def failed(self) -> None:
        if outage := self.outage():
            outage.request_failed_at = clock.now()

    def is_down(self, problem: str) -> bool:
        """Tell an outage from the trouble of one request, by a probe."""
        if self._probe():
            self.answered()
            return False
        with _lock:
            outage = _outages.setdefault(self._key, Outage())
            outage.problem = problem
            pause = 1 + (clock.now() - outage.began) / 4
            outage.next_probe = clock.now() + min(pause, _LONGEST_PAUSE)
        return True

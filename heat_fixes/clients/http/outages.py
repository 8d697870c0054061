"""Tracks which endpoints are down, so that one thread tries and the rest wait.

A probe is a GET of the root of a service's API, which is about no object. If a
request keeps failing and a probe fails too, the endpoint has an outage. The
threads of this process then take turns to try it, and any answer from the
service ends the outage for all of them.

Outages are kept by project, since a gateway may fail one project's requests
and pass another's.
"""

from __future__ import annotations

import threading
from collections.abc import Callable

from heat_fixes import clock

# The most seconds between two tries of an endpoint that is down.
_LONGEST_PAUSE = 10
# For how long failed probes alone, with no failed request, sustain an outage.
_PROBES_ALONE_SECONDS = 45
# An outage is forgotten when its next try is overdue by this long. No thread
# is waiting for it then, and the endpoint may have recovered unnoticed.
_FORGET_SECONDS = 60


class Outage:
    """One period in which an endpoint is down for one project."""

    def __init__(self) -> None:
        now = clock.now()
        self.began = now
        # When the next thread may try the endpoint.
        self.next_probe = now
        # When a request other than a probe last failed.
        self.request_failed_at = now
        # How the requests have failed, as a sentence for the user.
        self.problem = ''
        self._met_at: dict[object, float] = {}

    @property
    def rests_on_probes(self) -> bool:
        """Whether only probes have failed for some time.

        A real request should then be tried, since a gateway may pass every
        request except the probe.
        """
        return clock.now() - self.request_failed_at > _PROBES_ALONE_SECONDS

    def met_at(self, operation_id: object) -> float:
        """Return when a stack operation first met this outage.

        The first call for an operation records the present time.
        """
        return self._met_at.setdefault(operation_id, clock.now())


# The current outages, by project ID and the URL of the API's root.
_outages: dict[tuple[str, str], Outage] = {}
_lock = threading.Lock()


class Endpoint:
    """One project's view of one endpoint.

    ``url`` is the root of the API. ``probe`` sends a probe, and returns
    whether the service has answered it.
    """

    def __init__(
        self, project: str, url: str, probe: Callable[[], bool]
    ) -> None:
        self._key = project, url
        self._probe = probe

    def outage(self) -> Outage | None:
        """Return the endpoint's current outage, if it has one."""
        with _lock:
            for key, outage in list(_outages.items()):
                if clock.now() > outage.next_probe + _FORGET_SECONDS:
                    del _outages[key]
            return _outages.get(self._key)

    def take_turn(self, outage: Outage) -> bool:
        """Claim the next try of the endpoint, and return whether that worked.

        The claim fails if no try is due yet.
        """
        with _lock:
            is_due = clock.now() >= outage.next_probe
            if is_due:
                outage.next_probe = clock.now() + _LONGEST_PAUSE
            return is_due

    def answered(self) -> None:
        """Record that the service has answered, which ends any outage."""
        with _lock:
            _outages.pop(self._key, None)

    def failed(self) -> None:
        """Record that a request other than a probe got no answer."""
        if outage := self.outage():
            outage.request_failed_at = clock.now()

    def is_down(self, problem: str) -> bool:
        """Send a probe, and return whether the whole endpoint is down.

        If it is, begin or prolong its outage, with ``problem`` as the reason.
        If it is not, the trouble is with one request only.
        """
        if self._probe():
            self.answered()
            return False
        with _lock:
            outage = _outages.setdefault(self._key, Outage())
            outage.problem = problem
            # The pause begins at a second, and grows with the outage's age.
            pause = 1 + (clock.now() - outage.began) / 4
            outage.next_probe = clock.now() + min(pause, _LONGEST_PAUSE)
        return True

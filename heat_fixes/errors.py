"""The plugin's exceptions."""

from collections.abc import Sequence

from heat.common import exception
from keystoneauth1 import exceptions as keystoneauth

from heat_fixes.kinds.blockers import Blocker


class BadConfiguration(exception.Error):
    """The engine must not start as it is configured."""


class ServiceUnreachable(keystoneauth.ConnectFailure):
    """A service gave no reply for the whole of ``outage_timeout``."""


class OutcomeUnknown(exception.Error):
    """A call that is not safe to repeat may or may not have taken effect."""


class ConnectionReset(OutcomeUnknown):
    """The connection closed before any of the reply had come."""


class GarbledReply(OutcomeUnknown):
    """A reply came, so no one is at work on the call, but it said nothing."""


class ServiceFault(OutcomeUnknown):
    """The service itself reported an error, perhaps after it had acted."""


class UnreadableReply(exception.Error):
    """A service's replies stayed empty, cut short or not JSON."""


class TokenExpired(exception.Error):
    """The caller's token has run out and may not be renewed."""


class Blocked(exception.Error):
    """Something is in the way, and waiting will not move it."""


class InUse(exception.PhysicalResourceExists):
    """Something is in the way for now.

    Heat retries a delete that raises the base class, as it does a conflict.
    """

    msg_fmt = '%(message)s'

    def __init__(self, message: str, blockers: Sequence[Blocker] = ()) -> None:
        super().__init__(message=message)
        self.blockers = blockers

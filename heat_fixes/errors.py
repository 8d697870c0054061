"""The plugin's exceptions."""

from collections.abc import Sequence

from heat.common import exception
from keystoneauth1 import exceptions as keystoneauth

from heat_fixes.kinds.blockers import Blocker


class BadConfiguration(exception.Error):
    """The configuration has an error, and the engine must not start."""


class ServiceUnreachable(keystoneauth.ConnectFailure):
    """A service gave no answer in the time that a request could wait.

    That time is ``outage_timeout``, unless a nearer deadline applies or too
    many threads are waiting already.
    """


class OutcomeUnknown(exception.Error):
    """A request that is not safe to repeat may or may not have taken effect.

    This class itself is raised after a timeout, a reply that broke off, or an
    error or redirect from a gateway. The service may then still be working on
    the request. The subclasses are for the cases in which more is known.
    """


class ConnectionReset(OutcomeUnknown):
    """The connection closed before any part of the reply had arrived."""


class GarbledReply(OutcomeUnknown):
    """A reply arrived, but was unreadable.

    The service has finished with the request, but the result is not known.
    """


class ServiceFault(OutcomeUnknown):
    """The service itself answered with a 5xx, perhaps after it had acted."""


class UnreadableReply(exception.Error):
    """Each reply to a request that is safe to repeat was unreadable.

    ``clients/http/classify.py`` defines an unreadable reply.
    """


class TokenExpired(exception.Error):
    """The caller's token has expired and may not be renewed."""


class Blocked(exception.Error):
    """An action cannot go on, and waiting would not help."""


class InUse(exception.PhysicalResourceExists):
    """An object cannot be deleted yet, because ``blockers`` are using it.

    Heat retries a delete that raises PhysicalResourceExists, as it retries one
    that meets a conflict. That is the reason for the base class.
    """

    msg_fmt = '%(message)s'

    def __init__(self, message: str, blockers: Sequence[Blocker] = ()) -> None:
        super().__init__(message=message)
        self.blockers = blockers

"""Adds Cinder's own words to the failure of an action on a volume.

When work fails in the background, Cinder gives the cause only in a *user
message*, which "openstack volume message list" shows. Heat 18 to 27 never read
these, and give the cause as "Unknown".
"""

from __future__ import annotations

from heat.common import exception

from heat_fixes import clock, errors
from heat_fixes.clients import volumes
from heat_fixes.resources.base import PluginResource, Retry

# The errors with which an action reports a bad result.
_BAD_RESULTS = (
    errors.Blocked,
    exception.ResourceInError,
    exception.ResourceUnknownStatus,
)
# What Heat puts in such an error in place of a cause.
_NO_CAUSE = '"Unknown"'


class QuotesCinder(PluginResource):
    """The base class of the types whose physical ID is a volume's."""

    # The backup that the current action makes or restores, if any.
    backup_in_use: str | None = None

    def before_action(self, action: str) -> None:
        """Note the time, since an older message is about an earlier action."""
        self._action_began = clock.now()
        super().before_action(action)

    def on_error(self, action: str, error: Exception) -> Retry:
        """Put Cinder's latest message about the action into its error."""
        if isinstance(error, _BAD_RESULTS):
            error.message = self.quote_cinder(str(error))
        return (yield from super().on_error(action, error))

    def quote_cinder(self, failure: str) -> str:
        """Return a failure's text with Cinder's message, if there is one."""
        message = self._message()
        if not message:
            return failure
        if _NO_CAUSE in failure:
            return failure.replace(_NO_CAUSE, f'"{message}"')
        return f'Cinder says "{message}" {failure}'

    def _message(self) -> str | None:
        """Return Cinder's message about the volume, or else the backup."""
        api = volumes.VolumeApi(self.stack.clients)
        seconds = clock.now() - self._action_began
        object_ids = filter(None, (self.resource_id, self.backup_in_use))
        found = (api.user_message(each, seconds) for each in object_ids)
        return next(filter(None, found), None)

"""The base class of the plugin's resource types."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Generator, Iterator
from typing import Any

from heat.common import exception
from heat.engine.resource import Resource

from heat_fixes import database, resource_data
from heat_fixes.kinds.kind import ApiObject, Kind
from heat_fixes.resources.overrides import overrides
from heat_fixes.waits import Task

# Starts the task that runs a resource's handle_* and check_*_complete methods.
Handler = Callable[[], Task]
# A task whose result says whether the handler is to run again.
Retry = Generator[Any, None, bool]


class PluginResource(Resource):
    """A resource whose type can act around Heat's handler.

    The *handler* is the task in which Heat calls an action's ``handle_*``
    method and then polls its ``check_*_complete`` method. This class has the
    only override of that task, ``action_handler_task``. The override calls
    four hooks, which are unrelated to the hooks in a stack's environment:
    ``before_action``, ``run_handler``, ``on_error`` and ``after_action``.

    A type combines several mixins, so an override of a hook must call
    ``super()``. The exception is ``run_handler``, which only
    ``JournaledResource`` overrides.

    The class also repeats the reads and writes of a resource's data through a
    database outage, and removes the keys whose lifetime has ended.
    """

    # True if an engine that has died had begun the handler that now runs. The
    # "resume" feature sets this. It is unrelated to Heat's RESUME action.
    resumed = False

    @overrides()
    def action_handler_task(
        self, action: str, *args: object, **kwargs: object
    ) -> Task:
        """Run Heat's handler for an action, between this type's hooks."""
        handler = functools.partial(
            super().action_handler_task, action, *args, **kwargs
        )
        self.before_action(action)
        while True:
            try:
                yield from self.run_handler(action, handler)
                break
            except Exception as error:
                if not (yield from self.on_error(action, error)):
                    raise
        yield from self.after_action(action)

    def before_action(self, action: str) -> None:
        """Prepare for an action, once, before anything else is done."""

    def run_handler(self, action: str, handler: Handler) -> Task:
        """Make one try of an action. ``JournaledResource`` adds its steps."""
        return handler()

    def on_error(self, action: str, error: Exception) -> Retry:
        """React to a failed try, and return whether to make another.

        The hook may also raise an error that Heat is to see instead.
        """
        yield from ()
        return False

    def after_action(self, action: str) -> Task:
        """Finish an action whose handler has succeeded."""
        yield from ()

    def own_kind(self) -> Kind | None:
        """Return the kind of the resource's object, if the type knows it.

        The kind's path includes the ID of the object's parent, if it has one.
        """
        return None

    def requested_networks(self) -> ApiObject | None:
        """Return a server's networks in the form that ``nova.is_on`` takes."""
        return None

    @database.retried
    def data(self) -> dict[str, str]:
        """Return the resource's stored data."""
        return super().data()

    @database.retried
    def data_set(self, *args: object, **kwargs: object) -> None:
        """Store one key of the resource's data."""
        super().data_set(*args, **kwargs)

    @database.retried
    def data_delete(self, key: str) -> bool:
        """Remove one key of the resource's data."""
        return super().data_delete(key)

    @overrides()
    @contextlib.contextmanager
    def _action_recorder(
        self, action: str, *args: object, **kwargs: object
    ) -> Iterator[None]:
        """Remove the keys that last for one action, before it and after it.

        Heat holds the resource's lock for the length of this block.
        """
        self._clear_stale_data(action)
        try:
            with super()._action_recorder(action, *args, **kwargs):
                if action == self.UPDATE or not self.stack.convergence:
                    self._data = None  # others may have written since the load
                yield
        except BaseException as error:
            # After UpdateInProgress the keys belong to the lock's holder.
            if not isinstance(error, exception.UpdateInProgress):
                resource_data.clear(self, *resource_data.FOR_ONE_ACTION)
            raise
        resource_data.clear(self, *resource_data.FOR_ONE_ACTION)

    @overrides()
    def _persist_update_no_change(
        self, *args: object, **kwargs: object
    ) -> None:
        """Remove stale keys in an update that leaves the resource as it is."""
        self._clear_stale_data(self.UPDATE)
        super()._persist_update_no_change(*args, **kwargs)

    def _clear_stale_data(self, action: str) -> None:
        """Remove what an earlier action has left, as when its engine died."""
        if not (self.resumed or self.status == self.IN_PROGRESS):
            resource_data.clear(self, *resource_data.FOR_ONE_ACTION)
        if action == self.UPDATE:
            resource_data.clear(self, resource_data.FREED_BY)

"""Guard: lets a group scale again after its engine died while scaling it.

Heat 18 to 27 leave the group's ``scaling_in_progress`` flag set for good. This
guard stores which engine set the flag, and clears the flag once that engine
has stopped.
"""

from __future__ import annotations

from heat.engine.resource import Resource
from heat.engine.service import EngineService
from heat.objects import stack as stack_objects
from heat.scaling.cooldown import CooldownMixin

from heat_fixes import resource_data
from heat_fixes.engine import patch
from heat_fixes.liveness import judge

# This process's engine, from the first signal that it has received.
_engine: EngineService | None = None


@patch.around(EngineService, 'resource_signal')
def _remember_engine(proceed: patch.Proceed, engine: EngineService) -> object:
    """Remember the engine, so that a group can store the engine's ID."""
    global _engine
    _engine = engine
    return proceed()


@patch.around(CooldownMixin, '_check_scaling_allowed')
def _clear_stale_flag(proceed: patch.Proceed, group: Resource) -> None:
    """Clear a stopped engine's flag, and store which engine scales next.

    Heat's method raises if the group may not scale, and else sets the flag.
    """
    last_engine_id = group.data().get(resource_data.SCALING_ENGINE)
    is_flagged = group.metadata_get().get('scaling_in_progress')
    if is_flagged and last_engine_id and _has_stopped(group, last_engine_id):
        group.handle_metadata_reset()
    proceed()
    if _engine and last_engine_id != _engine.engine_id:
        group.data_set(resource_data.SCALING_ENGINE, _engine.engine_id)


def _has_stopped(group: Resource, engine_id: str) -> bool:
    """Return whether the scaling that an engine began has stopped.

    It has if the group's nested stack is not in progress, and the engine that
    would clear the flag does not respond.
    """
    _, status, _, _ = stack_objects.Stack.get_status(
        group.context, group.resource_id
    )
    return status != group.IN_PROGRESS and not judge.is_responsive(engine_id)

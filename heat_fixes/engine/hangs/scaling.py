"""Guard: a group whose engine died while scaling it can be scaled again.

Heat 18 to 27 leave its ``scaling_in_progress`` flag set for good.
"""

from typing import Any

from heat.engine import service
from heat.objects import stack as stacks
from heat.scaling import cooldown as cooldowns

from heat_fixes import resource_data
from heat_fixes.engine import patch
from heat_fixes.liveness import judge

_engine: Any = None


@patch.around(service.EngineService, 'resource_signal')
def _signal(proceed: patch.Proceed, engine: Any) -> Any:
    global _engine
    _engine = engine
    return proceed()


@patch.around(cooldowns.CooldownMixin, '_check_scaling_allowed')
def _check(proceed: patch.Proceed, group: Any) -> None:
    scaler = group.data().get(resource_data.SCALING_ENGINE)
    flagged = group.metadata_get().get('scaling_in_progress')
    if flagged and scaler and _has_stopped(group, scaler):
        group.handle_metadata_reset()
    proceed()
    if _engine and scaler != _engine.engine_id:
        group.data_set(resource_data.SCALING_ENGINE, _engine.engine_id)


def _has_stopped(group: Any, scaler: str) -> bool:
    """The nested stack is at rest, and its engine is no longer waiting."""
    status = stacks.Stack.get_status(group.context, group.resource_id)[1]
    return status != group.IN_PROGRESS and not judge.is_responsive(scaler)

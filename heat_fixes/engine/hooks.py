"""Guard: a hook can be cleared whatever its resource last did.

Heat 18 to 27 refuse every signal to a resource that is suspended, or whose
delete has failed. A pre-delete hook on one then holds the stack for good.
"""

import threading
from typing import Any

from heat.engine import resource, service

from heat_fixes.clients import operation
from heat_fixes.engine.support import seam


class _Signal(threading.local):
    clears_a_hook = False


_signal = _Signal()


@seam.around(service.EngineService, 'resource_signal')
def _receive(proceed: seam.Proceed, engine: Any, details: Any) -> Any:
    clears_a_hook = isinstance(details, dict) and 'unset_hook' in details
    with operation.changed(_signal, clears_a_hook=clears_a_hook):
        return proceed()


@seam.around(resource.Resource, '_signal_check_action')
def _check_action(proceed: seam.Proceed) -> None:
    if not _signal.clears_a_hook:
        proceed()

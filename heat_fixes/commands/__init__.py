"""The commands for operators and for tenants.

``cli`` is the operator's ``heat-fixes`` command. It runs ``check``, which
loads Heat's configuration, or ``reports``. The reports take their contents
from ``stacks``, ``leftovers``, ``status`` and ``metrics``, the last two of
which ask the engines through ``engines``.

``osc`` adds the tenant's two commands to the ``openstack`` client, with the
help of the other ``osc_*`` modules. These need no Heat installed.
"""

"""Fixes for OpenStack Heat, loaded through ``plugin_dirs``.

Heat finds ``plugin/heat_fixes_loader.py``, which calls ``loader.load``. The
loader installs the features of ``features.py`` that the operator has enabled.

Each of these packages imports only those below it:

* ``commands``: ``heat-fixes``, and the plugin for the ``openstack`` client.
* ``engine``: the guards, which are patches to Heat's engine.
* ``resources``: the subclasses that replace Heat's resource types.
* ``follow_ups``: checks, after an operation, on what it could not confirm.
* ``clients``: the HTTP policy, token renewal and recovery from lost replies.
* ``kinds``: descriptions of the services' objects, such as ports and volumes.

``liveness`` judges whether another engine is dead. It imports none of them.

To follow one action on a resource, begin with ``_run_action`` in
``engine/core/operations.py``.

In this package's comments, "Heat 18" is a release of Heat, and "release 1.0.0"
is a release of the plugin. "Stock Heat" is Heat without the plugin.
"""

import os

__version__ = '2.0.0'


def plugin_dir() -> str:
    """Return the directory to list in Heat's ``plugin_dirs``."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), 'plugin')

"""How Heat talks to the other OpenStack services.

``backend.py`` is Heat's ``cloud_backend``. It gives each request context the
plugin's keystoneauth session, and extends Heat's client plugins with
``cinder.py``, ``nova.py`` and ``timeouts.py``. The session uses the three
subpackages:

* ``http``: timeouts, retries, outages and unreadable replies.
* ``auth``: continuing on the stack's trust when the caller's token expires.
* ``recovery``: finding out what a request did after its reply was lost.

``answers.py``, ``cloud.py`` and ``volumes.py`` are for the plugin's resource
types to call. Nothing in this package imports those types.
"""

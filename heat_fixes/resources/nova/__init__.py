"""Servers, key pairs and server groups.

``server``, ``instance``, ``keypair`` and ``server_group`` have the resource
types. ``update`` has a server's update in place. The other modules deal with
a server's replacement:

* ``replace`` overrides the methods that Heat calls during a replace.
* ``replace_conflicts`` refuses a replace that cannot work.
* ``handover`` takes the old server's ports and gives them back, with the
  reconcilers in ``interfaces``.
* ``volume_handover`` finishes what release 1.1.0 began with volumes.

As in Heat, a server's "internal" ports are those that Heat made for it, and
that Heat deletes with it.
"""

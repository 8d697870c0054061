"""The commands for operators and for tenants.

``cli`` is the operator's ``heat-fixes`` command. It runs ``check``, which
loads Heat's configuration, or ``reports``, which uses Heat's database with the
help of ``leftovers``. ``osc`` adds the tenant's two commands to the
``openstack`` client, and needs no Heat installed.
"""

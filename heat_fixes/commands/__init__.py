"""The ``openstack`` client plugin, and the operator's reports."""

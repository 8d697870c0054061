"""What the plugin knows about each kind of cloud object.

A kind is a type of object in a service's API, such as a port or a volume.

``kind``
    ``Kind``, which describes a kind, and ``Cloud``, which calls its service.
``cinder``, ``glance``, ``neutron``, ``nova``, ``octavia``
    The ``Kind`` constants of each service.
``catalog``
    Finds a ``Kind`` by its URL or its name.
``markers``
    Tells the object that one create request has made from all other objects.
``blockers``, ``survey``
    Describe and find the objects that prevent a delete.
``retention``
    Finds the resources that must stay for a failed delete to finish.

This package imports nothing from Heat or oslo, because the ``openstack``
client plugin uses it on machines where Heat is not installed.
"""

"""Load balancers and the objects under them.

``types`` has the resource types, and ``delete`` has the reconciler for their
deletes. Both use ``refusals`` to judge whether a 409 is worth waiting out.
"""

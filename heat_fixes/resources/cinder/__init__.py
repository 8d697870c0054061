"""Volumes and their attachments.

``volume`` and ``attachment`` have the resource types. The types leave their
calls to three reconcilers, in ``attach``, ``detach`` and ``delete``, whose
base class is in ``volume_reconciler``. ``update`` runs a volume's update, with
the resize and the retype in ``change``. ``left_to_server`` deals with a volume
that will not detach during a delete, and ``messages`` explains a failure.

Both services record an attachment. Nova's record is called a mapping here,
after Nova's block device mapping. Cinder "lists" a finished attachment in the
volume, and shows an unfinished one, a reservation, only in its attachments
API.
"""

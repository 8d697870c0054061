"""Looks again, after a stack operation has ended, at what it left unfinished.

A *leftover* is an object that may remain in the cloud although Heat is done
with it. Each has a stored *record*. The record's *follow-up* says how to find
the object again, and its *goal* says what may then be done to the object.

An engine regularly makes a *round* of the stacks that have a follow-up due.
A *visit* is one try of one stack's follow-ups, which together are a *batch*.
A *look* is the read of one object during a visit.

A follow-up can delete an object when no user is waiting, so it is bound by
these rules:

1. It deletes only an object that the user's own operation set out to delete,
   or that a create request of the stack is proved to have made. Only those get
   the goal ``record.DELETE``, and no other goal deletes an object.
2. It addresses the object by UUID, never by name, so that it cannot reach a
   later object of the same name (``kinds.catalog.can_follow``).
3. It keeps an object that a Heat resource holds, that a template names, or
   that is related to a kept object (``judge``).
4. It keeps an object that someone has changed or used since the operation
   (``taken_back``).
5. It deletes nothing while the object, or a related one, cannot be read. All
   of a stack's objects are judged before the first is deleted (``visit``).
6. It has no more rights than the user had. It acts on the stack's trust, or
   with the token of the stack's next operation. Heat's admin context is used
   only for the database and for notifications (``trust``).
7. It writes its record just before it sends a delete, and gives up if anyone
   else has written the record since the visit read it. So a cancel or a
   dismissal that is stored before that write prevents the delete (``batch``).
8. It ends after a day (``record.LIFETIME_SECONDS``).

Read the modules in this order:

``record``, ``store``
    The stored values, and their place in Heat's database.
``rounds``
    When follow-ups are tried, and when they are cancelled.
``visit``, ``batch``
    One try of one stack's follow-ups, and its state. ``visit._delete`` is the
    only function here that deletes a tenant's object.
``judge``, ``taken_back``
    The reasons to keep an object.
``late_copies``
    The search for what an unanswered create request has made.
``trust``
    The use of the stack's trust, and its delete afterwards.
``notices``
    Events, notifications and the stack's status reason.

Leftovers are recorded by ``resources/leftovers.py``. The ``follow_ups`` guard,
in ``engine/core/follow_ups.py``, connects this package to heat-engine.
"""

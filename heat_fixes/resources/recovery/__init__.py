"""Accounts for the objects of creates whose reply was lost.

A resource's journal lists each request that may have made an object.
``clients/recovery`` writes the journal during Heat's handler. This package
finds out afterwards what each request has made:

* ``journaled`` has the base class that runs the steps around Heat's handler.
* ``duplicates`` deletes an object that was made twice.
* ``marker_removal`` takes off the marker by which an object could be found.
* ``unanswered`` hands requests that may still take effect to follow-ups.
* ``unjournaled`` searches for the object of a create that had no journal.

A *duplicate* is a second object from a create that was sent again. A *late
copy* is an object that appears after the plugin has stopped waiting for its
request, and is often a duplicate too.
"""

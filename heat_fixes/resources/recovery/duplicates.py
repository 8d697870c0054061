"""Accounts for a journal's requests, and deletes what they made twice.

A duplicate is a second object from a create that was sent again after a lost
reply. Only an object that ``clients/recovery/proof.py`` proves to be a
duplicate is deleted.
"""

from __future__ import annotations

import time
from collections.abc import Generator
from typing import Any

import requests

from heat_fixes import action_context, clock, errors, rescues, waits
from heat_fixes.clients import answers
from heat_fixes.clients.recovery import creates, proof
from heat_fixes.clients.recovery.journal import Entry, Journal
from heat_fixes.follow_ups import late_copies, record
from heat_fixes.kinds.kind import Cloud, Kind, is_deleted, is_deleting
from heat_fixes.resources import leftovers
from heat_fixes.resources.reconciler import Reconciler
from heat_fixes.resources.recovery import unanswered
from heat_fixes.text import command
from heat_fixes.waits import Task

# The seconds between the searches that come before a delete.
_SEARCH_INTERVAL = 10

# A task whose result is the keys of the entries whose search has failed.
_Search = Generator[Any, None, list[object]]


def remove_all(journal: Journal, creating: bool) -> _Search:
    """Remove the duplicates after a create or an update that has succeeded."""
    unsearched: list[object] = []
    for entry in reversed(journal.entries):  # a server before its ports
        try:
            yield from remove(journal, entry, creating and entry.open)
        except errors.Blocked as error:
            why = str(error)
            leftovers.record(journal.resource, record.POSSIBLY_LEFT, '', why)
        except proof.SEARCH_ERRORS:
            unsearched.append(entry.key)
    return unsearched


def sweep(journal: Journal) -> _Search:
    """Search before a delete, for as long as a lost request can arrive."""
    deadline = clock.now() + _seconds_until_too_late(journal)
    while True:
        unsearched: list[object] = []
        for entry in reversed(journal.entries):
            try:
                yield from _sweep_entry(journal, entry)
            except proof.SEARCH_ERRORS:
                unsearched.append(entry.key)
        if not _seconds_until_too_late(journal) or clock.now() >= deadline:
            return unsearched
        why = 'for a request that may arrive late'
        action_context.current().report_wait(why)
        yield from waits.pause(min(_SEARCH_INTERVAL, deadline - clock.now()))


def _seconds_until_too_late(journal: Journal) -> float:
    """Return for how much longer a lost request may reach its service."""
    lost = [each for each in journal.entries if each.unaccounted > each.faults]
    last_sent_at = max((entry.at for entry in lost), default=0)
    left = last_sent_at + action_context.LATE_SECONDS - time.time()
    return min(max(left, 0), action_context.LATE_SECONDS)


def _sweep_entry(journal: Journal, entry: Entry) -> Task:
    """Search for one entry, and give it up if the service refuses that."""
    try:
        with action_context.assumptions_made() as assumed:
            yield from remove(journal, entry, creating=False)
    except requests.HTTPError as error:
        unreadable = assumed()
        action_context.withdraw(unreadable)  # a list is not an object
        status = getattr(error.response, 'status_code', 0)
        if unreadable or status not in (400, 403, 404):
            raise
        journal.put(entry._replace(sent=0))  # no later search could do better
        if status != 404:  # which says that the object's parent has gone
            why = creates.may_exist(journal.kind_of(entry), entry)
            leftovers.record(journal.resource, record.POSSIBLY_LEFT, '', why)


def remove(journal: Journal, entry: Entry, creating: bool) -> Task:
    """Search for what an entry's unanswered requests made, and deal with it.

    If the resource has no object, it takes the first that is proved its own.
    Any other that is proved is deleted, unless someone has put it to use. An
    object that is not proved is only recorded. ``creating`` says that the
    create which sent the requests is still in progress.
    """
    if entry.unaccounted <= 0:
        return
    resource, kind = journal.resource, journal.kind_of(entry)
    is_own_kind = kind.key == resource.creates[0].key
    proven, doubtful = proof.search_journal(journal, entry, creating)
    for found in proven:
        object_id = found['id']
        is_known = object_id in {entry.id, *resource.objects_in_use()}
        if not (creating or is_known) and unanswered.keep_if_used(
            resource, kind, found
        ):
            entry = journal.put(entry.having_seen(object_id))
            continue
        if resource.resource_id is None and is_own_kind:
            resource.resource_id_set(object_id)  # for Heat's own delete
            details = f'a lost request has made {kind.name} {object_id}'
            rescues.record(rescues.LOST_REPLY, details)
        if object_id in resource.objects_in_use():
            entry = entry._replace(id=object_id)
        elif object_id != entry.id:
            yield from resource.duplicate_deleter(kind, object_id).run()
            entry = entry.having_seen(object_id)
        journal.put(entry)
    for found in doubtful:
        why = late_copies.DOUBTFUL
        leftovers.record(
            resource, record.POSSIBLY_LEFT, found['id'], why, kind
        )
        entry = journal.put(entry.having_seen(found['id']))


class DeleteObject(Reconciler):
    """Deletes an object that a request made, and that Heat was never given."""

    def __init__(self, api: Cloud, kind: Kind, object_id: str) -> None:
        super().__init__()
        self.task = f'delete {kind.name} {object_id}, which was made twice'
        self._api, self._kind, self._id = api, kind, object_id
        self._is_soft_deleted = False

    def step(self) -> str | None:
        """Read the object, and ask for its delete if that has not begun."""
        found = self._api.get(self._kind, self._id)
        if found is None or is_deleted(found):
            return None
        if found.get('status') == 'SOFT_DELETED':
            if not self._is_soft_deleted:  # Nova now needs a second request
                self._is_soft_deleted, self.history = True, answers.History()
        elif is_deleting(found):
            return 'it is going'
        return self.send_when_due(
            lambda: answers.ask(lambda: self._api.delete(self._kind, found))
        )

    def failure(self, why: str, next_step: str = '') -> errors.Blocked:
        """Return an error that tells the user to delete the object."""
        run = command(*self._kind.words, 'delete', self._id)
        return super().failure(why, f'run {run}')

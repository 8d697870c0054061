"""What every type shares whose creates go through a journal."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any

import requests
from heat.common import exception
from heat.engine import check_resource, scheduler
from heat.objects import resource as resources

from heat_fixes import action_context, clock, errors, resource_data, waits
from heat_fixes.clients import cloud
from heat_fixes.clients.recovery import creates, journal, proof
from heat_fixes.follow_ups import late_copies, record
from heat_fixes.kinds import cinder, markers, nova
from heat_fixes.kinds.kind import ApiObject, Kind
from heat_fixes.resources import (
    blockers,
    left_to_parent,
    leftovers,
    reconciler,
)
from heat_fixes.resources.base import PluginResource
from heat_fixes.resources.recovery import duplicates, unanswered, unjournaled
from heat_fixes.waits import Task

_CLEANUP_ERRORS = (errors.Blocked, *proof.SEARCH_ERRORS)
# Release 1.0.0 looks for these if stored.CREATING is set.
_FLAGGED = cinder.VOLUME, nova.SERVER


class JournaledResource(PluginResource):
    creates: tuple[Kind, ...] = ()  # the resource's own object first
    is_parent = False  # whether its delete takes what was left to it

    _journal: journal.Journal | None = None

    def action_handler_task(self, action: str, *args: Any, **kw: Any) -> Task:
        handle = super().action_handler_task
        task = functools.partial(handle, action, *args, **kw)
        if action == self.ADOPT:
            yield from task()
            self.data_delete(
                resource_data.JOURNAL
            )  # it is the user's word, not ours
        elif self.id is None or action not in ('CREATE', 'UPDATE', 'DELETE'):
            yield from task()
        elif action == self.DELETE:
            yield from self._sweep_and(task)
        else:
            yield from self._journaled(action, task())

    @contextlib.contextmanager
    def _action_recorder(self, *args: Any, **kwargs: Any) -> Iterator[None]:
        """Entries stay open until the outcome is stored, for a resume."""
        try:
            with super()._action_recorder(*args, **kwargs):
                yield
        except exception.UpdateInProgress:
            self._journal = None  # another engine has the resource
            raise
        except exception.ResourceFailure:
            if self.action == self.CREATE and self.id and not self._journal:
                self._journal = self._open_journal()  # no handler has run
            raise
        finally:
            book, self._journal = self._journal, None
            if book:
                book.close()
                if not book.entries and resource_data.CREATING in self.data():
                    self.data_delete(resource_data.CREATING)

    def _persist_update_no_change(self, *args: Any, **kwargs: Any) -> None:
        """Heat completes a FAILED resource here, and calls no handler."""
        if self.status == self.FAILED and resource_data.JOURNAL in self.data():
            book = self._open_journal()
            with (
                contextlib.suppress(*_CLEANUP_ERRORS),
                action_context.without_retries(),
            ):
                for entry in book.entries:
                    api, kind = cloud.of(self), book.kind_of(entry)
                    found = (
                        [] if entry.id else proof.candidates(api, kind, entry)
                    )
                    if any(each['id'] == self.resource_id for each in found):
                        book.put(entry._replace(id=self.resource_id), False)
            self._try_unmark_once(book)
            book.close()
        super()._persist_update_no_change(*args, **kwargs)

    def delete(self) -> Task:
        """No handler runs for a retained resource, so nothing searches."""
        if self.t.deletion_policy() == self.t.RETAIN and not self.resource_id:
            book = self._open_journal()
            for entry in book.entries:
                if entry.unaccounted > 0:
                    why = creates.may_exist(book.kind_of(entry), entry)
                    leftovers.record(self, record.POSSIBLY_LEFT, '', why)
        yield from super().delete()

    def _open_journal(self) -> journal.Journal:
        return journal.Journal(self, self.creates)

    def _journaled(self, action: str, task: Task) -> Task:
        book = self._journal = self._open_journal()
        if self.action == self.CREATE and self.creates[0] in _FLAGGED:
            self.data_set(resource_data.CREATING, 'true')
        unanswered.catch_up(book)
        try:
            for part in (self._before(action), task):
                yield from waits.around_steps(part, book.writing)
        except exception.UpdateInProgress:
            unfenced = functools.partial(action_context.fenced_by, None)
            yield from waits.around_steps(self._withdraw(), unfenced)
            raise
        except Exception:
            self._try_unmark_once(book)
            self._follow_late_copies(book)
            raise
        except (scheduler.Timeout, check_resource.CancelOperation):
            self._follow_late_copies(book)
            raise
        # The object is as it should be, so nothing here fails the resource.
        unsearched = []
        for entry in reversed(book.entries):
            creating = entry.open and action == self.CREATE
            try:
                yield from self._remove_duplicates(book, entry, creating)
            except errors.Blocked as error:
                leftovers.record(self, record.POSSIBLY_LEFT, '', str(error))
            except proof.SEARCH_ERRORS:
                unsearched.append(entry[:4])
        self._follow_late_copies(book, unsearched)
        for entry in book.entries:
            try:
                yield from self._unmark(book, entry)
            except _CLEANUP_ERRORS as error:
                action_context.current().report(str(error))
                unanswered.follow_marker(self, book.kind_of(entry), entry)

    def _follow_late_copies(
        self, book: journal.Journal, unsearched: Collection[object] = ()
    ) -> None:
        """Without an ID, what is found is the resource's own to delete."""
        for entry in book.entries:
            if entry.id:
                is_searched = entry[:4] not in unsearched
                kind = book.kind_of(entry)
                unanswered.follow(self, kind, entry, False, is_searched)

    def _withdraw(self) -> Task:
        """Remove what we had in flight, if our successor has ended without."""
        row = resources.Resource.get_obj(self.context, self.id, refresh=True)
        self.resource_id, self._data = row.physical_resource_id, None
        if row.status == self.COMPLETE and self.resource_id:
            book = self._open_journal()
            with contextlib.suppress(*_CLEANUP_ERRORS):
                for entry in reversed(book.entries):
                    yield from self._remove_duplicates(
                        book, entry, creating=True
                    )

    def _before(self, action: str) -> Task:
        """What comes before the handler of a create, update or delete."""
        if self.resumed and action == self.UPDATE:
            while not self.is_object_idle():
                yield

    def is_object_idle(self) -> bool:
        """Polled before an interrupted update is begun again."""
        return True

    def _sweep_and(self, delete: Callable[[], Task]) -> Task:
        book = self._journal = self._open_journal()
        if resource_data.CREATING in self.data() and not book.entries:
            book.entries = [
                each._replace(
                    at=resource_data.written_at(self, resource_data.CREATING)
                )
                for each in self._entries_of_1_0_0()
            ]
        if not (
            self.resource_id
            or book.entries
            or resource_data.JOURNAL in self.data()
        ):
            unjournaled.take_object(self)
        unanswered.catch_up(book)
        # While our object stands, its natural key keeps a late copy out.
        deadline = clock.now() + self._lateness(book)
        while True:
            unsearched = []
            for entry in reversed(book.entries):
                try:
                    yield from self._sweep(book, entry)
                except proof.SEARCH_ERRORS:
                    unsearched.append(entry[:4])
            if not self._lateness(book) or clock.now() >= deadline:
                break
            action_context.current().report_wait(
                'for a request that may arrive late'
            )
            yield from waits.pause(min(10, deadline - clock.now()))
        yield from self._before(self.DELETE)
        yield from blockers.explained(self, delete)
        for entry in book.entries:
            is_searched = entry[:4] not in unsearched
            kind = book.kind_of(entry)
            unanswered.follow(self, kind, entry, True, is_searched)
        book.entries = []
        has_gone = (
            self.resource_id and not action_context.current().assumptions
        )
        if self.is_parent and has_gone:
            left_to_parent.settle(self)

    def _entries_of_1_0_0(self) -> list[journal.Entry]:
        """What its flag meant, which has no journal beside it."""
        return []

    def objects_in_use(self) -> set[str]:
        """The objects that Heat's own delete knows of."""
        return {self.resource_id}

    def requested_networks(self) -> ApiObject | None:
        """For a server, its networks in the form that nova.is_on takes."""
        return None

    def requested_fields(self) -> ApiObject:
        """Some of what its object must show, if no journal has the request."""
        return {}

    def _discard(self, kind: Kind, object_id: str) -> reconciler.Reconciler:
        return duplicates.DeleteObject(cloud.of(self), kind, object_id)

    @staticmethod
    def _lateness(book: journal.Journal) -> float:
        """For how many seconds more a lost request may still arrive."""
        sent = [e.at for e in book.entries if e.unaccounted > e.faults]
        left = max(sent, default=0) + action_context.LATE_SECONDS - time.time()
        return min(max(left, 0), action_context.LATE_SECONDS)

    def _sweep(self, book: journal.Journal, entry: journal.Entry) -> Task:
        try:
            with action_context.assumptions_made() as assumed:
                yield from self._remove_duplicates(book, entry, creating=False)
        except requests.HTTPError as error:
            is_unreadable = assumed()
            action_context.withdraw(is_unreadable)  # a list is not an object
            status = getattr(error.response, 'status_code', 0)
            if is_unreadable or status not in (400, 403, 404):
                raise
            # No later search could do better. A 404 is for the parent.
            book.put(entry._replace(sent=0))
            if status != 404:
                why = creates.may_exist(book.kind_of(entry), entry)
                leftovers.record(self, record.POSSIBLY_LEFT, '', why)

    def _remove_duplicates(
        self, book: journal.Journal, entry: journal.Entry, creating: bool
    ) -> Task:
        """Account for an entry's requests, by what they are proved to make."""
        if entry.unaccounted <= 0:
            return
        kind = book.kind_of(entry)
        is_own_kind = kind.key == self.creates[0].key
        proven, doubtful = proof.search_journal(book, entry, creating)
        for shown in proven:
            object_id = shown['id']
            is_known = creating or object_id in {
                entry.id,
                *self.objects_in_use(),
            }
            if not is_known and unanswered.keep_if_used(self, kind, shown):
                entry = book.put(entry._replace(seen=[*entry.seen, object_id]))
                continue
            if self.resource_id is None and is_own_kind:
                self.resource_id_set(object_id)  # for Heat's own delete
            if object_id in self.objects_in_use():
                entry = entry._replace(id=object_id)
            elif object_id != entry.id:
                yield from self._discard(kind, object_id).run()
                entry = entry._replace(seen=[*entry.seen, object_id])
            book.put(entry)
        for object_id in (each['id'] for each in doubtful):
            why = late_copies.DOUBTFUL
            leftovers.record(self, record.POSSIBLY_LEFT, object_id, why, kind)
            entry = book.put(entry._replace(seen=[*entry.seen, object_id]))

    def _unmark(self, book: journal.Journal, entry: journal.Entry) -> Task:
        if not (entry.id and entry.unmark):
            return
        kind = book.kind_of(entry)
        marked = kind.marker != 'name'  # which Heat has replaced
        if marked and not entry.open:  # an update may have overwritten it
            shown = cloud.of(self).get(kind, entry.id) or {}
            marker = {kind.marker: entry.match[kind.marker]}
            marked = markers.matches(shown, marker)
        if marked:
            book.save()  # from now on only its ID leads to the object
            api = cloud.of(self)
            yield from duplicates.RemoveMarker(
                api, kind, entry.id, entry.unmark
            ).run()
        book.put(entry._replace(unmark=None), save=False)

    def _try_unmark_once(self, book: journal.Journal) -> None:
        """One try each. What stays marked is tried again by an update."""
        for entry in book.entries:
            with (
                contextlib.suppress(Exception),
                action_context.without_retries(),
            ):
                next(self._unmark(book, entry), None)

"""The base class of the types whose creates are written to a journal."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Iterator

from heat.common import exception
from heat.engine import check_resource, scheduler
from heat.objects import resource as resource_objects
from oslo_utils import uuidutils

from heat_fixes import action_context, errors, features, resource_data, waits
from heat_fixes.clients import cloud
from heat_fixes.clients.recovery import creates, proof
from heat_fixes.clients.recovery.journal import Entry, Journal
from heat_fixes.follow_ups import record
from heat_fixes.kinds import cinder, nova
from heat_fixes.kinds.kind import ApiObject, Kind
from heat_fixes.resources import blockers, left_to_parent, leftovers
from heat_fixes.resources.base import Handler, PluginResource
from heat_fixes.resources.overrides import overrides
from heat_fixes.resources.reconciler import Reconciler
from heat_fixes.resources.recovery import (
    duplicates,
    marker_removal,
    unanswered,
    unjournaled,
)
from heat_fixes.waits import Task

# An engine of release 1.0.0 reads no journal. It searches for an object of
# these kinds if it finds the key CREATING, so a failed create leaves that key.
_FLAGGED_FOR_1_0_0 = cinder.VOLUME, nova.SERVER


class JournaledResource(PluginResource):
    """A resource that makes each object once, and finds it to delete it.

    During a create or an update, the session writes each request that makes
    an object to the resource's journal. Afterwards, and again before the
    resource's delete, this class accounts for every request in the journal.

    To account for a request is to find the object that it made, if any, and to
    keep that object as the resource's own, delete it, or record it.

    While ``create_recovery`` is off, no request is written. A journal that is
    stored already is still accounted for.

    A subclass needs only to set ``creates``. ``resources/__init__.py`` says
    how a class comes to replace Heat's.
    """

    # The kinds of object that the type makes, with its own object's first. The
    # session journals each request that matches the ``path`` or ``made_by`` of
    # one of these kinds.
    creates: tuple[Kind, ...] = ()
    # Whether other resources may leave their objects to this one's delete.
    is_parent = False

    # The journal of the action in progress, until Heat has stored its outcome.
    _journal: Journal | None = None

    # A type may override these.

    def before_handler(self, action: str) -> Task:
        """Do what must come just before a create, update or delete handler.

        By then a delete has found the object of an unanswered create.
        """
        if self.resumed and action == self.UPDATE:
            while not self.is_object_idle():
                yield

    def is_object_idle(self) -> bool:
        """Return whether an interrupted update may be begun again now."""
        return True

    def objects_in_use(self) -> set[str]:
        """Return the IDs of the objects that Heat's own delete will remove."""
        return {self.resource_id}

    def requested_fields(self) -> ApiObject:
        """Return fields that the object must show, if no journal has them."""
        return {}

    def entries_of_1_0_0(self) -> list[Entry]:
        """Return entries that find what a create by release 1.0.0 has made.

        That release stored only the key CREATING, and no journal.
        """
        return []

    def duplicate_deleter(self, kind: Kind, object_id: str) -> Reconciler:
        """Return the reconciler that deletes an object that was made twice."""
        return duplicates.DeleteObject(cloud.of(self), kind, object_id)

    def own_kind(self) -> Kind:
        """Return the kind of the resource's object, under its parent's ID."""
        parents = [self.data().get(resource_data.PARENT)]
        # The properties may refer to a resource that has gone.
        with contextlib.suppress(Exception):
            properties = self.frozen_definition()._properties or {}
            parents += properties.get('pool'), properties.get('l7policy')
        # A parent's name may lead elsewhere by now, so only an ID is used.
        for parent in parents:
            if parent and uuidutils.is_uuid_like(parent):
                return self.creates[0].under(parent)
        return self.creates[0]

    # These put the journal's steps around Heat's.

    def run_handler(self, action: str, handler: Handler) -> Task:
        """Run a create, update or delete with the journal's steps."""
        if action == self.ADOPT:
            yield from handler()
            # A journal in adopted data came from the user, and proves nothing.
            self.data_delete(resource_data.JOURNAL)
        elif self.id is None:  # the resource has no row to store a journal in
            yield from handler()
        elif action == self.DELETE:
            yield from self._run_delete(handler)
        elif action in (self.CREATE, self.UPDATE):
            yield from self.run_journaled(action, handler())
        else:
            yield from handler()

    def run_journaled(self, action: str, task: Task) -> Task:
        """Run a task that may make objects, and account for its requests."""
        journal = self._journal = self._load_journal()
        is_recording = features.is_enabled(features.CREATE_RECOVERY)
        unanswered.catch_up(journal)
        recording = functools.partial(
            action_context.overriding,
            journal=journal if is_recording else None,
        )
        try:
            for part in (self.before_handler(action), task):
                yield from waits.around_steps(part, recording)
        except exception.UpdateInProgress:  # another engine has taken over
            unfenced = functools.partial(action_context.fenced_by, None)
            yield from waits.around_steps(self._undo_late_create(), unfenced)
            raise
        except Exception:
            marker_removal.try_once(journal)
            _follow_late_copies(journal)
            raise
        except (scheduler.Timeout, check_resource.CancelOperation):
            _follow_late_copies(journal)
            raise
        # The object is as it should be, so nothing below fails the resource.
        unsearched = yield from duplicates.remove_all(
            journal, creating=action == self.CREATE
        )
        _follow_late_copies(journal, unsearched)
        yield from marker_removal.remove_all(journal)

    def _undo_late_create(self) -> Task:
        """Delete what this engine made after another finished the create."""
        row = resource_objects.Resource.get_obj(
            self.context, self.id, refresh=True
        )
        self.resource_id, self._data = row.physical_resource_id, None
        if row.status == self.COMPLETE and self.resource_id:
            journal = self._load_journal()
            with contextlib.suppress(errors.Blocked, *proof.SEARCH_ERRORS):
                for entry in reversed(journal.entries):
                    yield from duplicates.remove(journal, entry, creating=True)

    def _run_delete(self, handler: Handler) -> Task:
        """Find what unanswered creates have made, and then run the delete."""
        journal = self._journal = self._load_journal()
        if resource_data.CREATING in self.data() and not journal.entries:
            journal.entries = [
                entry._replace(
                    at=resource_data.written_at(self, resource_data.CREATING)
                )
                for entry in self.entries_of_1_0_0()
            ]
        has_record = journal.entries or resource_data.JOURNAL in self.data()
        if features.is_enabled(features.CREATE_RECOVERY) and not (
            self.resource_id or has_record
        ):
            unjournaled.take_object(self)
        unanswered.catch_up(journal)
        # Lost requests are waited for before the handler deletes the object.
        # Until then, the service refuses a late copy with its natural key.
        unsearched = yield from duplicates.sweep(journal)
        yield from self.before_handler(self.DELETE)
        yield from blockers.explained(self, handler)
        for entry in journal.entries:
            unanswered.follow(
                self,
                journal.kind_of(entry),
                entry,
                is_orphan=True,
                is_searched=entry.key not in unsearched,
            )
        journal.entries = []
        is_assumed_gone = action_context.current().assumptions
        if self.is_parent and self.resource_id and not is_assumed_gone:
            left_to_parent.settle(self)

    @overrides()
    def delete(self) -> Task:
        """Record the unanswered creates of a resource that is retained.

        Heat runs no handler for such a resource, so nothing searches for them.
        """
        if self.t.deletion_policy() == self.t.RETAIN and not self.resource_id:
            journal = self._load_journal()
            for entry in journal.entries:
                if entry.unaccounted > 0:
                    why = creates.may_exist(journal.kind_of(entry), entry)
                    leftovers.record(self, record.POSSIBLY_LEFT, '', why)
        yield from super().delete()

    @overrides()
    @contextlib.contextmanager
    def _action_recorder(
        self, action: str, *args: object, **kwargs: object
    ) -> Iterator[None]:
        """Close the journal once Heat has stored the action's outcome.

        Until then its entries stay open, so that a resume would find them.
        """
        try:
            with super()._action_recorder(action, *args, **kwargs):
                yield
        except exception.UpdateInProgress:
            self._journal = None  # another engine has the resource
            raise
        except exception.ResourceFailure:
            if self.action == self.CREATE and self.id and not self._journal:
                self._journal = self._load_journal()  # no handler has run
            raise
        finally:
            journal, self._journal = self._journal, None
            if journal:
                journal.close()
                if not journal.entries:
                    resource_data.clear(self, resource_data.CREATING)
                elif (
                    self.action == self.CREATE
                    and self.creates[0] in _FLAGGED_FOR_1_0_0
                ):
                    self.data_set(resource_data.CREATING, 'true')

    @overrides()
    def _persist_update_no_change(
        self, *args: object, **kwargs: object
    ) -> None:
        """Remove the marker of a FAILED resource that an update keeps.

        Heat marks such a resource COMPLETE here, and calls no handler.
        """
        if self.status == self.FAILED and resource_data.JOURNAL in self.data():
            journal = self._load_journal()
            with (
                contextlib.suppress(errors.Blocked, *proof.SEARCH_ERRORS),
                action_context.without_retries(),
            ):
                self._find_own_entry(journal)
            marker_removal.try_once(journal)
            journal.close()
        super()._persist_update_no_change(*args, **kwargs)

    def _find_own_entry(self, journal: Journal) -> None:
        """Store the physical ID in the entry whose request made the object."""
        for entry in journal.entries:
            if not entry.id:
                kind = journal.kind_of(entry)
                found = proof.candidates(cloud.of(self), kind, entry)
                if any(each['id'] == self.resource_id for each in found):
                    journal.put(
                        entry._replace(id=self.resource_id), save=False
                    )

    def _load_journal(self) -> Journal:
        return Journal(self, self.creates)


def _follow_late_copies(
    journal: Journal, unsearched: Collection[object] = ()
) -> None:
    """Have follow-ups search for a second copy of each object that Heat has.

    An entry with no object is left to the resource's delete, which takes what
    it finds as the resource's own.
    """
    for entry in journal.entries:
        if entry.id:
            unanswered.follow(
                journal.resource,
                journal.kind_of(entry),
                entry,
                is_orphan=False,
                is_searched=entry.key not in unsearched,
            )

"""Makes each object of a journaled resource once, even if a reply is lost.

None of these services has an idempotency key. After a connection reset, Heat
18 to 27 send a create again and leak the first object. After any other loss
they fail, and leak the object too.

Here a create is written to the resource's journal and then sent. After a lost
reply the object is searched for, and if it is found, a reply is made up from
it. All this happens inside the session, so the rest of Heat's handler runs as
if the real reply had come.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import re
import time
import uuid
from collections.abc import Callable
from typing import Any

import requests
from heat.engine.resource import Resource
from keystoneauth1 import exceptions

from heat_fixes import action_context, errors, rescues, waits
from heat_fixes.clients import cloud
from heat_fixes.clients.auth import trusts
from heat_fixes.clients.http import synthetic
from heat_fixes.clients.http.request import Request
from heat_fixes.clients.recovery import other_creates, proof, resend
from heat_fixes.clients.recovery.journal import NOT_LISTED, Entry, Journal
from heat_fixes.kinds import cinder, markers, neutron, nova
from heat_fixes.kinds.kind import ApiObject, Kind, is_deleting
from heat_fixes.text import command, sanitize

# The fields of a request from which Entry.slot is made. The name alone is not
# enough, since Heat names a server's ports by their place in its networks.
_SLOT_FIELDS = 'name', 'network_id', 'fixed_ips'
# The first settle time of a lost create (see resend.py), except in Cinder.
_SETTLE_SECONDS = 5
# How often to look at a volume that Cinder is still making for a restore.
_RESTORE_POLL_SECONDS = 5
# The most characters of one value that a journal copies from a request. The
# database column for the whole journal holds 65,535 bytes.
_LONGEST_VALUE = 8000

# The keyword arguments of keystoneauth's Session.request.
_Kwargs = dict[str, Any]
# Sends the request that is being handled, with the given body.
_Post = Callable[[ApiObject], requests.Response]


def handle(
    request: Request,
    kwargs: _Kwargs,
    send: Callable[[_Kwargs], requests.Response],
) -> requests.Response:
    """Send a request, recover from a lost reply, and return the reply.

    ``send`` sends the request in a RetryLoop, with the keyword arguments that
    it is given. A request that is safe to repeat needs no more than that. An
    unsafe one that no journal covers is passed on to ``other_creates.py``.
    """
    if request.idempotent:
        return send(kwargs)

    def post(body: ApiObject) -> requests.Response:
        if kwargs.get('json') is None:  # neutronclient encodes it itself
            return send({**kwargs, 'data': json.dumps(body)})
        return send({**kwargs, 'json': body})

    if journal := action_context.current().journal:
        for kind in journal.kinds:
            if (parent := _match_create(request, kind)) is not None:
                body = _body_in(kwargs)
                create = _Create(journal, kind, parent, request, body, post)
                return create.run()
        makes_rules = (
            _match_create(request, neutron.SECURITY_GROUP_RULE) is not None
        )
        if makes_rules and neutron.SECURITY_GROUP in journal.kinds:
            return _add_rules(request, _body_in(kwargs), post)
    is_json = kwargs.get('json') or str(kwargs.get('data')).startswith('{"')
    return other_creates.handle(
        request, _body_in(kwargs) if is_json else None, lambda: send(kwargs)
    )


def _body_in(kwargs: _Kwargs) -> ApiObject:
    """Return a request's JSON body, whether or not it is already encoded."""
    return kwargs.get('json') or json.loads(kwargs['data'])


def _match_create(request: Request, kind: Kind) -> str | None:
    """Return the parent's ID, if a request creates an object of this kind.

    The ID is '' for a kind that has no parent. Return None for any other
    request.
    """
    method, path = (kind.made_by or f'POST {kind.path}').split()
    if request.method != method:
        return None
    pattern = path.removeprefix('/v2.0').replace('{}', '([^/]+)')
    match = re.search(f'{pattern}$', request.url)
    return ''.join(match.groups()) if match else None


class _Create:
    """The create of one object, with its entry in the resource's journal."""

    def __init__(
        self,
        journal: Journal,
        kind: Kind,
        parent: str,
        request: Request,
        body: ApiObject,
        post: _Post,
    ) -> None:
        self._journal = journal
        self._resource = journal.resource
        self._kind = kind
        self._request = request
        self._body = body
        self._post = post
        # Whether the request makes a volume by restoring a backup.
        self._is_restore = kind is cinder.RESTORED_VOLUME
        # The key around the object's fields in the request and in its reply,
        # such as "port", or '' if there is none.
        self._key = 'restore' if self._is_restore else kind.key
        self._fields = body[self._key] if self._key else body
        slot = _slot_of(self._fields)
        earlier = journal.open_entry(kind, parent, slot)
        self._entry = earlier or self._new_entry(parent, slot)

    def run(self) -> requests.Response:
        """Make or find the object, and return the reply for Heat's client."""
        # The entry counts requests already if this create has been resumed
        # after an engine's death, or if Heat repeats it after Octavia's 409.
        if self._entry.sent:
            with action_context.assuming_nothing():
                if (found := self._look()) is not None:
                    details = f'an earlier request has worked: {self._request}'
                    rescues.record(rescues.LOST_REPLY, details)
                    return found
        is_slow = self._kind.service == 'block-storage'
        settle = resend.SETTLE_SECONDS if is_slow else _SETTLE_SECONDS
        return resend.until_settled(self._send, self._look, settle)

    def _new_entry(self, parent: str, slot: str) -> Entry:
        """Return an entry that says how the object is to be recognized."""
        resource = self._resource
        # One resource can make many ports, so each needs a marker of its own.
        token = (
            uuid.uuid4().hex if self._kind is neutron.PORT else resource.uuid
        )
        # The type's own method may give the name from the template instead.
        generated_name = Resource.physical_resource_name(resource)
        user_id = trusts.user_of(resource.context)
        identity = markers.identify(
            self._kind, self._fields, token, generated_name, user_id
        )
        entry = Entry(self._kind.name, parent, slot, identity.match)
        if identity.marker:
            unmarked = {key: self._fields.get(key) for key in identity.marker}
            # Only metadata can be this long. Its value can be left out, since
            # only release 1.1.0 needs it to remove the marker.
            if len(json.dumps(unmarked)) > _LONGEST_VALUE:
                unmarked = dict.fromkeys(unmarked)
            return entry._replace(unmark=unmarked)
        if not identity.is_unique:
            return self._with_existing_objects(entry)
        return entry

    def _with_existing_objects(self, entry: Entry) -> Entry:
        """Return an entry with the objects that have its natural key already.

        If they cannot be listed, the entry is not searchable, and no object
        will be taken for the request's own.
        """
        entry = entry._replace(before=list(NOT_LISTED))
        with (
            contextlib.suppress(*proof.SEARCH_ERRORS),
            action_context.assuming_nothing(),
        ):
            kind = self._kind.under(entry.parent)
            existing = proof.candidates(cloud.of(self._resource), kind, entry)
            return entry._replace(before=[found['id'] for found in existing])
        return entry

    def _update_entry(self, save: bool = True, **changes: Any) -> None:
        """Change fields of the entry, and by default store the journal."""
        changed = self._entry._replace(**changes)
        self._entry = self._journal.put(changed, save)

    def _send(self) -> requests.Response:
        """Send the request once, and return the reply for Heat's client."""
        sent_before = self._entry.sent
        response = self._post_counted()
        if response.ok:
            self._take(self._id_in(response))
            return response
        self._update_entry(sent=sent_before)  # a refused request made nothing
        if sent_before:
            return self._reconsider_refusal(response)
        if self._refuses_marker(response):
            self._update_entry(unmark=None)
            return self._send()
        return response

    def _post_counted(self) -> requests.Response:
        """Count a request in the journal, and then send it.

        The count is taken back if an error shows that the request was not
        delivered.
        """
        action = action_context.current()
        sent_before = self._entry.sent
        interruptions_before = action.interruptions
        self._update_entry(sent=sent_before + 1, at=time.time())
        try:
            post = functools.partial(self._post, self._body_with_marker())
            if self._entry.is_searchable:
                return post()
            return resend.blindly(self._request, post)
        except errors.ServiceFault:
            self._update_entry(faults=self._entry.faults + 1)
            raise
        except errors.OutcomeUnknown as error:
            # The service may be working on the request even now.
            self._update_entry(at=time.time())
            proof.allow_for_slow_service(error)
            raise
        except exceptions.ClientException:  # the request was not delivered
            self._update_entry(sent=sent_before)
            raise
        except BaseException:
            # A cancel or a timeout interrupts the session only in a sleep, and
            # the retry loop sleeps only while this request is undelivered.
            if action.interruptions > interruptions_before:
                self._update_entry(sent=sent_before)
            raise

    def _id_in(self, response: requests.Response) -> str:
        """Return the ID of the object that a successful reply shows."""
        body = response.json()
        made = body.get(self._key, {}) if self._key else body
        # A restore gives a volume_id, and a key pair's ID is its name.
        return (
            made.get('id') or made.get('volume_id') or made.get('name') or ''
        )

    def _reconsider_refusal(
        self, refusal: requests.Response
    ) -> requests.Response:
        """Return the reply for Heat's client after a resend was refused.

        The cause of the refusal may be the object of an earlier request. If
        that object exists, it is taken instead.
        """
        seen_before = self._entry.seen
        if (found := self._look()) is not None:
            return found
        if self._entry.seen != seen_before:
            # _look has deleted the key pair that was in the way. This error
            # makes resend.until_settled send the request again.
            raise errors.ServiceFault(f'{self._request} met its earlier copy')
        return refusal

    def _take(self, object_id: str) -> None:
        """Record that an object is the one that Heat is given."""
        # Heat normally stores the ID at once, so the journal need not. But it
        # first renames a restored volume, and the name is the volume's marker.
        self._update_entry(save=self._is_restore, id=object_id)
        if self._is_restore:
            self._resource.resource_id_set(object_id)

    def _body_with_marker(self) -> ApiObject:
        """Return the request's body, with the entry's marker if it has one."""
        fields = dict(self._fields)
        for key in self._entry.unmark or ():
            marker = self._entry.match[key]
            if key == 'metadata':
                fields[key] = {**(fields.get(key) or {}), **marker}
            else:
                fields[key] = marker
        return {**self._body, self._key: fields} if self._key else fields

    def _refuses_marker(self, response: requests.Response) -> bool:
        """Return whether a reply refuses the description that has the marker.

        Policy may forbid a description, and Nova accepts none below
        microversion 2.19.
        """
        return (
            response.status_code in (400, 403)
            and 'description' in (self._entry.unmark or ())
            and 'description' in response.text
        )

    def _look(self) -> requests.Response | None:
        """Search for the object, and return a made-up reply if it is found.

        Raise Blocked if no search is possible, since sending the request again
        could then make a duplicate.
        """
        entry = self._entry
        if not entry.is_searchable:
            raise self._cannot_search('It cannot be told from others')
        try:
            found = self._find()
        except proof.SEARCH_ERRORS as error:
            raise self._cannot_search(f'The search failed: {error}') from error
        if not found:
            return None
        if self._kind is nova.KEY_PAIR and not self._fields.get('public_key'):
            # Nova generated this key pair, and its private key was only in the
            # lost reply. The key pair has to be made again.
            self._delete_key_pair(found)
            return None
        self._take(found['id'])
        if entry.sent > entry.faults:
            # The service may still be working on a request, and may yet undo
            # the create. A follow-up checks that the object stays.
            kind = self._journal.kind_of(entry)
            action_context.current().adopted[found['id']] = kind
        if self._is_restore:
            found = {'volume_id': found['id']}
        return synthetic.response(self._request, 201, {self._key: found})

    def _find(self) -> ApiObject | None:
        """Return an object that the entry's requests are proven to have made.

        Of several, prefer the one whose ID the resource has stored.
        """
        entry = self._entry
        if entry.id and entry.before is None:
            # The marker may have been removed already, so ask by ID first.
            api = cloud.of(self._resource)
            if found := api.get(self._journal.kind_of(entry), entry.id):
                return found
        proven = self._find_restored() if self._is_restore else self._search()
        for found in proven:
            if found['id'] == self._resource.resource_id:
                return found
        return proven[0] if proven else None

    def _search(self) -> list[ApiObject]:
        """Return the entry's proven objects that are not being deleted."""
        result = proof.search_journal(
            self._journal, self._entry, creating=True
        )
        return [found for found in result.proven if not is_deleting(found)]

    def _find_restored(self) -> list[ApiObject]:
        """Return the entry's volumes into which Cinder has begun a restore.

        Within the request, Cinder makes a blank volume and waits for it. Only
        then does it start the restore, or give up. A volume that is still
        "creating" can go either way, so this method waits for it.
        """
        while True:
            volumes = self._search()
            if not any(volume['status'] == 'creating' for volume in volumes):
                return list(filter(_is_restored, volumes))
            action_context.current().report_wait(
                'Cinder is making a volume to restore'
            )
            waits.sleep(_RESTORE_POLL_SECONDS)

    def _delete_key_pair(self, key_pair: ApiObject) -> None:
        """Delete a lost request's key pair, and count it as a duplicate."""
        cloud.of(self._resource).request(
            'DELETE',
            self._kind,
            key_pair['name'],
            params={'user_id': key_pair['user_id']},
        )
        self._update_entry(seen=[*self._entry.seen, key_pair['fingerprint']])

    def _cannot_search(self, why: str) -> errors.Blocked:
        """Return the error for a lost create that cannot be searched for."""
        return errors.Blocked(
            f'{may_exist(self._kind, self._entry)} The call may have taken '
            f'effect. {sanitize(why)}'
        )


def _slot_of(fields: ApiObject) -> str:
    """Return the Entry.slot for a request with these fields."""
    slot = str([fields.get(key) for key in _SLOT_FIELDS])
    if len(json.dumps(slot)) > _LONGEST_VALUE:
        return hashlib.sha256(slot.encode()).hexdigest()
    return slot


def _is_restored(volume: ApiObject) -> bool:
    """Return whether a backup is being, or has been, restored to a volume."""
    return (
        volume['status'] == 'restoring-backup'
        or 'src_backup_id' in volume['metadata']
    )


def may_exist(kind: Kind, entry: Entry) -> str:
    """Return a sentence that tells the user how to find an entry's object."""
    fields = ', '.join(
        f'{key} {sanitize(value, limit=70)}'
        for key, value in entry.match.items()
        if value is not None and key not in ('flavor', 'image')
    )
    if kind.path and not kind.key:  # the words of its command are not known
        where = f'the list at {sanitize(kind.path)}'
    else:
        parents = [entry.parent] if entry.parent else []
        where = command(*kind.words, 'list', *parents)
    return f'A {kind.name} may exist: see {where} for one with {fields}.'


def _add_rules(
    request: Request, body: ApiObject, post: _Post
) -> requests.Response:
    """Add the rules that a security group's template lists inline.

    These need no journal and no search, since Neutron refuses a rule that the
    group has already. After a lost reply or such a refusal, each rule is sent
    by itself, and a rule that exists counts as added.
    """

    def already_exists(response: requests.Response) -> bool:
        return not response.ok and 'SecurityGroupRuleExists' in response.text

    loss = None
    try:
        response = post(body)
        if not already_exists(response):
            return response
    except errors.OutcomeUnknown as error:
        loss = error
    key = neutron.SECURITY_GROUP_RULE.key
    for rule in body.get(f'{key}s') or [body[key]]:  # a list, or a single rule
        send = functools.partial(post, {key: rule})
        response = resend.until_settled(send, look=lambda: None, settle=1)
        if not (response.ok or already_exists(response)):
            return response
    if loss:
        rescues.record(rescues.LOST_REPLY, f'{loss}. Each rule exists')
    return synthetic.response(request, 201, body)

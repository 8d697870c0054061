"""Makes each object exactly once, whatever becomes of the reply.

No service here has an idempotency key. Heat 18 to 27 send a create again after
a reset and leak the first object, or fail and leak it. This sits under the
session so that the rest of Heat's handler runs as if the reply had come.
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
from heat.engine import resource
from keystoneauth1 import exceptions

from heat_fixes import action_context, errors, waits
from heat_fixes.clients import cloud
from heat_fixes.clients.auth import trusts
from heat_fixes.clients.http import synthetic
from heat_fixes.clients.http.request import Request
from heat_fixes.clients.recovery import journal, other_creates, proof, resend
from heat_fixes.kinds import cinder, markers, neutron, nova
from heat_fixes.kinds.kind import ApiObject, Kind, is_deleting
from heat_fixes.text import command, sanitize

_SLOT = 'name', 'network_id', 'fixed_ips'
_SETTLE_SECONDS = 5
# Of what a journal quotes from a request. Its column holds 65,535 bytes.
_LONGEST_VALUE = 8000

_Post = Callable[[dict[str, Any]], requests.Response]


def handle(
    call: Request, kwargs: dict[str, Any], exchange: _Post
) -> requests.Response:
    """Make a call, which may be a create of the thread's resource."""
    book = action_context.current().journal
    if call.idempotent:
        return exchange(kwargs)

    def post(body: ApiObject) -> requests.Response:
        if kwargs.get('json') is None:  # neutronclient encodes it itself
            return exchange({**kwargs, 'data': json.dumps(body)})
        return exchange({**kwargs, 'json': body})

    def body() -> ApiObject:
        return kwargs.get('json') or json.loads(kwargs['data'])

    if book:
        for kind in book.kinds:
            if (parent := _parent_in(call, kind)) is not None:
                return _Create(book, kind, parent, call, body(), post).once()
        is_rule = _parent_in(call, neutron.SECURITY_GROUP_RULE) is not None
        if is_rule and neutron.SECURITY_GROUP in book.kinds:
            return _add_rules(call, body(), post)
    is_json = kwargs.get('json') or str(kwargs.get('data')).startswith('{"')
    return other_creates.handle(
        call, body() if is_json else None, lambda: exchange(kwargs)
    )


def _parent_in(call: Request, kind: Kind) -> str | None:
    """None unless the call makes an object of this kind."""
    method, path = (kind.made_by or f'POST {kind.path}').split()
    pattern = path.removeprefix('/v2.0').replace('{}', '([^/]+)')
    found = call.method == method and re.search(f'{pattern}$', call.url)
    return ''.join(found.groups()) if found else None


class _Create:
    def __init__(
        self,
        book: journal.Journal,
        kind: Kind,
        parent: str,
        call: Request,
        body: ApiObject,
        post: _Post,
    ) -> None:
        self._book, self._kind, self._call = book, kind, call
        self._body, self._post = body, post
        self._key = 'restore' if kind is cinder.RESTORED_VOLUME else kind.key
        self._fields = body[self._key] if self._key else body
        # A server's ports are named by their place in its list of networks.
        slot = str([self._fields.get(key) for key in _SLOT])
        if len(json.dumps(slot)) > _LONGEST_VALUE:
            slot = hashlib.sha256(slot.encode()).hexdigest()
        self._entry = book.opened(kind, parent, slot) or self._begin(
            parent, slot
        )

    def once(self) -> requests.Response:
        if self._entry.sent:  # before Octavia's 409, or an engine's death
            with action_context.assuming_nothing():
                if found := self._look():
                    return found
        slow = self._kind.service == 'block-storage'
        settle = resend.SETTLE_SECONDS if slow else _SETTLE_SECONDS
        return resend.until_settled(self._send, self._look, settle)

    def _begin(self, parent: str, slot: str) -> journal.Entry:
        owner = self._book.resource
        identity = markers.identify(
            self._kind,
            self._fields,
            # One resource can make many ports, but only one volume.
            uuid.uuid4().hex if self._kind is neutron.PORT else owner.uuid,
            # Not the type's own method, which may give the template's name.
            resource.Resource.physical_resource_name(owner),
            trusts.user_of(owner.context),
        )
        entry = journal.Entry(self._kind.name, parent, slot, identity.match)
        if identity.marker:
            given = {key: self._fields.get(key) for key in identity.marker}
            # Only release 1.1.0 reads the values of metadata back from here.
            if len(json.dumps(given)) > _LONGEST_VALUE:
                given = dict.fromkeys(given)
            entry = entry._replace(unmark=given)
        elif not identity.is_unique:
            # If this cannot be known, nothing will be taken or resent.
            entry = entry._replace(before=['*'])
            with (
                contextlib.suppress(*proof.SEARCH_ERRORS),
                action_context.assuming_nothing(),
            ):
                kind = self._kind.under(parent)
                found = proof.candidates(cloud.of(owner), kind, entry)
                entry = entry._replace(before=[each['id'] for each in found])
        return entry

    def _note(self, save: bool = True, **changes: Any) -> None:
        self._entry = self._book.put(self._entry._replace(**changes), save)

    def _send(self) -> requests.Response:
        sent, scope = self._entry.sent, action_context.current()
        interruptions = scope.interruptions
        self._note(sent=sent + 1, at=time.time())
        try:
            reply = self._post_once()
        except errors.ServiceFault:
            self._note(faults=self._entry.faults + 1)
            raise
        except errors.OutcomeUnknown as error:
            self._note(at=time.time())  # the service may be at work even now
            proof.allow_for(error)
            raise
        except exceptions.ClientException:  # which means not delivered
            self._note(sent=sent)
            raise
        except BaseException:
            # The session sleeps only after a try that was not delivered.
            if scope.interruptions > interruptions:
                self._note(sent=sent)
            raise
        if reply.ok:
            made = (
                reply.json().get(self._key, {}) if self._key else reply.json()
            )
            made_id = (
                made.get('id') or made.get('volume_id') or made.get('name')
            )
            self._take(made_id or '')
            return reply
        self._note(sent=sent)
        if sent:  # the refusal may be of an earlier copy's making
            deleted = self._entry.seen
            if found := self._look():
                return found
            if self._entry.seen != deleted:
                raise errors.ServiceFault(f'{self._call} met its earlier copy')
        elif self._refuses_marker(reply):
            self._note(unmark=None)
            return self._send()
        return reply

    def _post_once(self) -> requests.Response:
        post = functools.partial(self._post, self._marked())
        if self._entry.is_searchable:
            return post()
        return resend.blindly(self._call, post)

    def _take(self, object_id: str) -> None:
        # Heat renames a restored volume, and only then records its ID.
        renamed = self._kind is cinder.RESTORED_VOLUME
        self._note(save=renamed, id=object_id)
        if renamed:
            self._book.resource.resource_id_set(object_id)

    def _marked(self) -> ApiObject:
        fields = dict(self._fields)
        for key in self._entry.unmark or ():
            given, marker = fields.get(key), self._entry.match[key]
            fields[key] = (
                {**(given or {}), **marker} if key == 'metadata' else marker
            )
        return {**self._body, self._key: fields} if self._key else fields

    def _refuses_marker(self, reply: requests.Response) -> bool:
        """By policy, or below Nova's microversion 2.19."""
        return (
            reply.status_code in (400, 403)
            and 'description' in (self._entry.unmark or ())
            and 'description' in reply.text
        )

    def _look(self) -> requests.Response | None:
        entry = self._entry
        if not entry.is_searchable:
            raise self._unknown('It cannot be told from others')
        try:
            found = self._find()
        except proof.SEARCH_ERRORS as error:
            raise self._unknown(f'The search failed: {error}') from error
        if not found:
            return None
        if self._kind is nova.KEY_PAIR and not self._fields.get('public_key'):
            self._start_over(found)
            return None
        self._take(found['id'])
        if entry.sent > entry.faults:  # so the service may not have finished
            action_context.current().adopted[found['id']] = self._book.kind_of(
                entry
            )
        if self._kind is cinder.RESTORED_VOLUME:
            found = {'volume_id': found['id']}
        return synthetic.response(self._call, 201, {self._key: found})

    def _find(self) -> ApiObject | None:
        book, entry = self._book, self._entry
        if entry.id and entry.before is None:  # it may have lost its marker
            api = cloud.of(book.resource)
            if shown := api.get(book.kind_of(entry), entry.id):
                return shown
        while True:
            proven = proof.search_journal(book, entry, creating=True).proven
            found = [each for each in proven if not is_deleting(each)]
            if self._kind is not cinder.RESTORED_VOLUME:
                break
            # Cinder makes a blank volume, and waits for it within the request.
            # Only then does it start the restore, or give up.
            if not any(each['status'] == 'creating' for each in found):
                found = list(filter(_is_restored, found))
                break
            action_context.current().report_wait(
                'Cinder is making a volume to restore'
            )
            waits.sleep(5)
        found.sort(key=lambda each: each['id'] != book.resource.resource_id)
        return found[0] if found else None

    def _start_over(self, key_pair: ApiObject) -> None:
        """Its private key was only in the lost reply."""
        cloud.of(self._book.resource).request(
            'DELETE',
            self._kind,
            key_pair['name'],
            params={'user_id': key_pair['user_id']},
        )
        self._note(seen=[*self._entry.seen, key_pair['fingerprint']])

    def _unknown(self, why: str) -> errors.Blocked:
        lead = may_exist(self._kind, self._entry)
        return errors.Blocked(
            f'{lead} The call may have taken effect. {sanitize(why)}'
        )


def _is_restored(volume: ApiObject) -> bool:
    return (
        volume['status'] == 'restoring-backup'
        or 'src_backup_id' in volume['metadata']
    )


def may_exist(kind: Kind, entry: journal.Entry) -> str:
    fields = ', '.join(
        f'{key} {sanitize(value, 70)}'
        for key, value in entry.match.items()
        if value is not None and key not in ('flavor', 'image')
    )
    if not kind.path or kind.key:
        see = command(*kind.words, 'list', *filter(None, [entry.parent]))
    else:  # the words of its command are not known
        see = f'the list at {sanitize(kind.path)}'
    return f'A {kind.name} may exist: see {see} for one with {fields}.'


def _add_rules(
    call: Request, body: ApiObject, post: _Post
) -> requests.Response:
    """A group's own rules need no search: Neutron refuses a duplicate."""

    def is_duplicate(reply: requests.Response) -> bool:
        return not reply.ok and 'SecurityGroupRuleExists' in reply.text

    with contextlib.suppress(errors.OutcomeUnknown):
        reply = post(body)
        if not is_duplicate(reply):
            return reply
    key = neutron.SECURITY_GROUP_RULE.key
    for rule in body.get(f'{key}s') or [body[key]]:
        reply = resend.until_settled(
            lambda rule=rule: post({key: rule}),  # type: ignore[misc]
            lambda: None,
            settle=1,
        )
        if not (reply.ok or is_duplicate(reply)):
            return reply
    return synthetic.response(call, 201, body)

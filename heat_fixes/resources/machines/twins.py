"""What is left to do for a journal's entries: markers, and twins."""

from __future__ import annotations

from typing import Any, NamedTuple

from heat_fixes import errors
from heat_fixes.clients.answers import Answer, History, Outcome
from heat_fixes.diagnosis import command, sanitize
from heat_fixes.kinds import markers, neutron
from heat_fixes.kinds.kind import Cloud, Kind, Shown, is_going
from heat_fixes.resources.machines import reconciler
from heat_fixes.resources.machines.reconciler import Decision, Fail, Send, Wait

_PAUSE_SECONDS = 2
_REFUSAL_SECONDS = 120
_OUTCOMES = {
    400: Outcome.INVALID,
    404: Outcome.NOT_FOUND,
    409: Outcome.CONFLICT,
}


class Observed(NamedTuple):
    gone: bool = False
    busy: bool = False  # with a change that it has accepted


class _Change(reconciler.Reconciler):
    """One request, sent until it is accepted, and then seen through."""

    def __init__(self, api: Cloud, kind: Kind, object_id: str) -> None:
        super().__init__()
        self._api, self._kind, self._id = api, kind, object_id

    def _request(
        self, method: str, kind: Kind, key: str, **how: Any
    ) -> Answer:
        try:
            reply = self._api.request(method, kind, key, **how)
        except errors.OutcomeUnknown as error:
            return Answer(Outcome.UNKNOWN, str(error))
        if reply.ok:
            return Answer(Outcome.ACCEPTED)
        outcome = _OUTCOMES.get(reply.status_code, Outcome.FAILED)
        return Answer(outcome, sanitize(reply.text))


def _again(history: History, now: float, next_step: str = '') -> Decision:
    if not history.sent:
        return Send('it has just been asked for')
    if now - history.same_since >= _REFUSAL_SECONDS:
        return Fail(history.last.detail, next_step)
    if now - history.last_at < _PAUSE_SECONDS:
        return Wait('the service is busy')
    return Send('the service is busy')


class Discard(_Change):
    """Deletes an object that a request made, and that Heat was never given."""

    def __init__(self, api: Cloud, kind: Kind, object_id: str) -> None:
        super().__init__(api, kind, object_id)
        self.task = f'delete {kind.name} {object_id}, which was made twice'

    def observe(self) -> Observed:
        shown = self._api.get(self._kind, self._id) or {'status': 'DELETED'}
        states = shown.get('status'), shown.get('provisioning_status')
        gone = bool({'DELETED', 'SOFT_DELETED'} & set(states))
        return Observed(gone, is_going(shown))

    @staticmethod
    def decide(observed: Observed, history: History, now: float) -> Decision:
        if observed.gone:
            return None
        return Wait('it is going') if observed.busy else _again(history, now)

    def act(self) -> Answer:
        return self._request('DELETE', self._kind, self._id)

    def failure(self, why: str, next_step: str = '') -> errors.Blocked:
        run = command(*self._kind.words, 'delete', self._id)
        return super().failure(why, f'run {run}')


class Unmark(_Change):
    """Leaves an object as the template has it."""

    def __init__(
        self, api: Cloud, kind: Kind, object_id: str, fields: Shown
    ) -> None:
        super().__init__(api, kind, object_id)
        self.task = f'take the marker off {kind.name} {object_id}'
        self._fields = fields

    def reconcile(self) -> str | None:
        sent = self.history.sent
        reason = super().reconcile()
        # Only Octavia has work to do after it has accepted.
        at_once = self._kind.service != 'load-balancer' and not sent
        return super().reconcile() if at_once else reason

    def observe(self) -> Observed:
        if self.history.ended(Outcome.NOT_FOUND):
            # Also Neutron's answer for a floating IP that no router reaches.
            return Observed(
                self._kind.marker == 'metadata'
                or not self._api.get(self._kind, self._id)
            )
        if self._kind.service != 'load-balancer' or not self.history.accepted:
            return Observed()
        shown = self._api.get(self._kind, self._id) or {}
        return Observed(busy='PENDING' in shown.get('provisioning_status', ''))

    @staticmethod
    def decide(observed: Observed, history: History, now: float) -> Decision:
        if observed.busy:
            return Wait('Octavia is applying the change')
        if observed.gone or history.accepted:
            return None
        if history.ended(Outcome.INVALID):
            return Fail(history.last.detail)
        return _again(history, now)

    def act(self) -> Answer:
        kind = self._kind
        if kind.marker == 'metadata':
            keys = kind._replace(path=f'{kind.path}/{self._id}/metadata')
            return self._request('DELETE', keys, markers.METADATA_KEY)
        empty = None if kind.service == 'compute' else ''
        fields = {kind.marker: self._fields[kind.marker] or empty}
        answer = self._request('PUT', kind, self._id, json={kind.key: fields})
        if answer.outcome is Outcome.INVALID and kind == neutron.FLOATING_IP:
            # Neutron chooses among the port's addresses anew with each change.
            shown = self._api.get(kind, self._id) or {}
            fields |= {
                k: shown.get(k) for k in ('port_id', 'fixed_ip_address')
            }
            return self._request(
                'PUT', kind, self._id, json={kind.key: fields}
            )
        return answer

"""Decides when follow-ups are tried, with whose rights, and when they end.

A follow-up is tried on two occasions:

* In a *round*, which one engine makes every ``INTERVAL`` seconds over all
  stacks. A round acts on each stack's trust. See ``run``.
* By the stack's next update or delete, with the rights of that operation's
  caller. See ``try_as_caller``.
"""

from __future__ import annotations

import collections
import contextlib
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from oslo_log import log as logging

from heat_fixes import waits
from heat_fixes.clients.auth import trusts
from heat_fixes.follow_ups import notices, store, trust, visit
from heat_fixes.follow_ups.batch import Batch, ServiceHealth, single_try
from heat_fixes.follow_ups.record import (
    ABOUT_A_RESOURCE,
    FOLLOWED,
    KEEP,
    FollowUp,
    Record,
)

if TYPE_CHECKING:
    from heat.common.context import RequestContext
    from heat.engine.service import EngineService
    from heat.engine.stack import Stack

LOG = logging.getLogger(__name__)

# The seconds between two rounds.
INTERVAL = 10
# Keystone's service type.
_KEYSTONE = 'identity'
# The most visits that ``try_as_caller`` makes, and the pause after each. The
# deletes that it starts get about two minutes to finish.
_MOST_VISITS = 24
_VISIT_PAUSE_SECONDS = 5


def run(engine: EngineService) -> bool:
    """Make one round, which visits each stack that has a follow-up due.

    A stack that is in progress is passed over, because its operation may put
    an object to use again. Return False, having done nothing, if no record is
    followed or another engine has claimed this round.
    """
    if not store.claim_round(INTERVAL):
        return False
    records_by_stack = collections.defaultdict(list)
    for record in store.followed():
        records_by_stack[record.leftover.stack_id].append(record)
    busy_stack_ids = store.busy_stacks()
    services = ServiceHealth()
    for records in _in_visiting_order(list(records_by_stack.values())):
        root_id = records[0].leftover.stack_id
        try:
            unexpired = _end_expired(records)
            if root_id not in busy_stack_ids and _is_due(unexpired, services):
                _visit_on_trust(engine, unexpired, services)
        except Exception:  # One stack's error must not end the round.
            LOG.exception('Could not follow up on stack %s', root_id)
    return True


def _follow_ups(records: Iterable[Record]) -> list[FollowUp]:
    return [record.follow_up for record in records if record.follow_up]


def _in_visiting_order(stacks: list[list[Record]]) -> list[list[Record]]:
    """Sort stacks, each given as its records, by when they last got no answer.

    The project that failed most recently comes last, and so does the stack
    within its project. If a tenant whose requests always fail came first, the
    service would count as down for all other tenants in every round.
    """
    project_failed_at: dict[str, float] = collections.defaultdict(float)
    stack_failed_at = {}
    for records in stacks:
        leftover = records[0].leftover
        failed_at = max(
            follow_up.unanswered_at for follow_up in _follow_ups(records)
        )
        stack_failed_at[leftover.stack_id] = failed_at
        project_failed_at[leftover.project] = max(
            project_failed_at[leftover.project], failed_at
        )
    return sorted(
        stacks,
        key=lambda records: (
            project_failed_at[records[0].leftover.project],
            stack_failed_at[records[0].leftover.stack_id],
        ),
    )


def _end_expired(records: list[Record]) -> list[Record]:
    """Give up the follow-ups whose day is over, and return the others."""
    unexpired = []
    for record in records:
        if record.may_be_tried:
            unexpired.append(record)
        else:
            why = 'Heat has looked for a day, and has stopped'
            _give_up(record, record.outcome or why)
    return unexpired


def _give_up(record: Record, outcome: str) -> None:
    """Take a record out of the rounds, unless another writer has come first.

    The tenant gets an event if the tenant was still expecting Heat to act.
    """
    given_up = record.given_up(outcome)
    was_promised = record.needs_trust and record.goal != KEEP
    if store.change(given_up) and was_promised:
        notices.report_outcome(given_up)


def _is_due(records: list[Record], services: ServiceHealth) -> bool:
    """Return whether a stack has a follow-up that is due and can be tried."""
    if _KEYSTONE in services.down:
        return False
    return any(
        follow_up.due <= time.time() and follow_up.service not in services.down
        for follow_up in _follow_ups(records)
    )


def _visit_on_trust(
    engine: EngineService, records: list[Record], services: ServiceHealth
) -> None:
    """Log in on a stack's trust, and visit all of the stack's follow-ups.

    If the trust may not be used, the follow-ups are given up. No other
    credentials are ever tried.
    """
    root_id = records[0].leftover.stack_id
    # The stack's latest operation has taken over the earlier follow-ups, so
    # the newest follow-up has the user and roles that count for all.
    newest = max(_follow_ups(records), key=lambda follow_up: follow_up.began)
    try:
        with single_try():
            context = trust.log_in(root_id, newest.user, newest.roles)
    except trust.Refused as refusal:
        why = f'Heat cannot look, because {refusal}'
        for record in records:
            _give_up(record, record.outcome or why)
    except trust.UNANSWERED:
        services.down.add(_KEYSTONE)
        # This puts the stack last in the next round.
        store.change(records[0].with_follow_up(unanswered_at=time.time()))
    else:
        visit.run(engine, Batch(context, records, services))


def release_trusts() -> None:
    """Delete the trusts of deleted stacks, once no follow-up needs them.

    If Keystone does not answer, the trust stays for a later call to delete.
    """
    credentials_ids = trust.kept()
    if not credentials_ids:
        return
    needed = {
        record.leftover.stack_id
        for record in store.followed()
        if record.needs_trust
    }
    for root_id in credentials_ids.keys() - needed:
        stop_watching(store.of_stack(root_id))
        with contextlib.suppress(*trust.UNANSWERED), single_try():
            trust.release(root_id, credentials_ids[root_id])


def stop_watching(records: Iterable[Record]) -> None:
    """Give up the follow-ups of a stack whose trust is about to be deleted."""
    for record in records:
        if record.state == FOLLOWED:
            _give_up(record, record.outcome)


def cancel(records: Iterable[Record], outcome: str) -> None:
    """Cancel some follow-ups, so that they will not delete their objects.

    The leftovers stay listed, with ``outcome`` as the reason. A cancel must
    not be lost to a round that writes the same record, so it reads the record
    again and retries until its own write succeeds.
    """
    for record in records:
        while (latest := store.get(record.id)) and latest.may_be_tried:
            cancelled = latest.given_up(outcome).with_follow_up(goal=KEEP)
            if store.change(cancelled):
                break


def unfinished(root_id: str) -> list[Record]:
    """Return a stack's records whose follow-ups may still be tried."""
    records = store.of_stack(root_id)
    return [record for record in records if record.may_be_tried]


def take_over(context: RequestContext, root_stack: Stack) -> None:
    """Hand a stack's follow-ups to the caller of the stack's new operation.

    The operation may have replaced the stack's trust with the caller's own. If
    the caller may act on the trust, the follow-ups go on in the caller's name,
    including those that had been given up. Otherwise the rounds stop trying
    them. A follow-up with the goal KEEP is never revived.
    """
    refusal = trust.refusal(context, root_stack)
    user, roles = trusts.user_of(context), list(context.roles)
    for record in unfinished(root_stack.id):
        if refusal:
            if record.state == FOLLOWED:
                _give_up(record, f'Heat cannot look, because {refusal}')
        elif record.goal != KEEP:
            handed_over = record.with_follow_up(user=user, roles=roles)
            store.change(handed_over._replace(state=FOLLOWED))


def try_as_caller(
    engine: EngineService, context: RequestContext, root_id: str
) -> None:
    """Try a stack's follow-ups with the rights of an operation's caller.

    This needs no trust, so it includes the follow-ups that the rounds may not
    try. The visit is repeated while a delete is under way, since one object's
    delete may have to finish before another's is accepted.
    """
    for _ in range(_MOST_VISITS):
        # A search has no object ID, and is left out, because the resource's
        # own action searches for late copies.
        records = [
            record
            for record in unfinished(root_id)
            if record.object_id and record.goal not in ABOUT_A_RESOURCE
        ]
        if not records:
            return
        batch = Batch(context, records, ServiceHealth())
        is_delete_under_way = visit.run(engine, batch)
        if not is_delete_under_way:
            return
        waits.sleep(_VISIT_PAUSE_SECONDS)

"""When follow-ups are tried: in rounds, and by their stack's operation."""

from __future__ import annotations

import collections
import contextlib
import time
from collections.abc import Iterable
from typing import Any

from oslo_log import log as logging

from heat_fixes import waits
from heat_fixes.clients.auth import trusts
from heat_fixes.follow_ups import notices, record, store, trust, visit
from heat_fixes.follow_ups.batch import Batch, ServiceHealth, single_try
from heat_fixes.follow_ups.record import FollowUp, Record

LOG = logging.getLogger(__name__)

INTERVAL = 10
_KEYSTONE = 'identity'
# The looks, and the pause before each, that see an operation's try through.
_MOST_LOOKS, _LOOK_SECONDS = 24, 5


def run(engine: Any) -> bool:
    """Visit each stack that has a follow-up due, unless it is in progress.

    Return False if there are no follow-ups, or it is another engine's turn.
    """
    if not store.claim_round(INTERVAL):
        return False
    stacks = collections.defaultdict(list)
    for each in store.followed():
        stacks[each.leftover.stack_id].append(each)
    busy, services = store.busy_stacks(), ServiceHealth()
    for records in _in_turn(stacks.values()):
        root_id = records[0].leftover.stack_id
        try:
            current = _end_expired(records)
            if root_id not in busy and _is_due(current, services):
                _visit_on_trust(engine, current, services)
        except Exception:  # one stack must not shield the rest
            LOG.exception('Could not follow up on stack %s', root_id)
    return True


def _plans(records: Iterable[Record]) -> list[FollowUp]:
    return [each.follow_up for each in records if each.follow_up]


def _in_turn(stacks: Iterable[list[Record]]) -> list[list[Record]]:
    """Put last the project, and in it the stack, that last got no answer.

    So one whose requests always fail cannot keep a service from the others.
    """
    failed_at: dict[str, float] = collections.defaultdict(float)
    for records in (stacks := list(stacks)):
        leftover = records[0].leftover
        latest = max(plan.unanswered_at for plan in _plans(records))
        for key in (leftover.project, leftover.stack_id):
            failed_at[key] = max(failed_at[key], latest)
    return sorted(
        stacks,
        key=lambda records: (
            failed_at[records[0].leftover.project],
            failed_at[records[0].leftover.stack_id],
        ),
    )


def _end_expired(records: list[Record]) -> list[Record]:
    """End the follow-ups whose day is over, and return the others."""
    current = []
    for each in records:
        if each.may_be_tried:
            current.append(each)
        else:
            why = 'Heat has looked for a day, and has stopped'
            _give_up(each, each.outcome or why)
    return current


def _give_up(each: Record, outcome: str) -> None:
    ended = each.given_up(outcome)
    is_news = each.needs_trust and each.goal != record.KEEP
    if store.change(ended) and is_news:
        notices.report_outcome(ended)


def _is_due(records: list[Record], services: ServiceHealth) -> bool:
    return _KEYSTONE not in services.down and any(
        plan.due <= time.time() and plan.service not in services.down
        for plan in _plans(records)
    )


def _visit_on_trust(
    engine: Any, records: list[Record], services: ServiceHealth
) -> None:
    # The latest operation has made all of the stack's follow-ups its own.
    plan = max(_plans(records), key=lambda each: each.began)
    try:
        with single_try():
            root_id = records[0].leftover.stack_id
            context = trust.log_in(root_id, plan.user, plan.roles)
    except trust.Refused as why:
        for each in records:
            _give_up(each, each.outcome or f'Heat cannot look, because {why}')
    except trust.UNANSWERED:
        services.down.add(_KEYSTONE)
        store.change(records[0].following(unanswered_at=time.time()))
    else:
        visit.run(engine, Batch(context, records, services))


def release_trusts() -> None:
    """Delete the kept trusts that no follow-up needs any more."""
    kept = trust.kept()
    records = store.followed() if kept else []
    needed = {each.leftover.stack_id for each in records if each.needs_trust}
    for root_id in kept.keys() - needed:
        stop_watching(store.of_stack(root_id))
        with contextlib.suppress(*trust.UNANSWERED), single_try():
            trust.release(root_id, kept[root_id])


def stop_watching(records: Iterable[Record]) -> None:
    """End the follow-ups of a stack whose trust is about to go."""
    for each in records:
        if each.state == record.FOLLOWED:
            _give_up(each, each.outcome)


def cancel(records: Iterable[Record], outcome: str) -> None:
    """End these follow-ups. What they were about stays listed."""
    for each in records:
        # A round may be writing it, and the cancel must still come last.
        while (latest := store.get(each.id)) and latest.may_be_tried:
            ended = latest.given_up(outcome).following(goal=record.KEEP)
            if store.change(ended):
                break


def unfinished(root_id: str) -> list[Record]:
    """The records of a stack whose follow-ups may still be tried."""
    return [each for each in store.of_stack(root_id) if each.may_be_tried]


def take_over(context: Any, root: Any) -> None:
    """Have a stack's follow-ups go on for its new operation's caller.

    The stack's trust may have become that caller's.
    """
    refusal = trust.refusal(context, root)
    caller = {'user': trusts.user_of(context), 'roles': list(context.roles)}
    for each in unfinished(root.id):
        if not refusal and each.goal != record.KEEP:
            followed = each.following(**caller)._replace(state=record.FOLLOWED)
            store.change(followed)
        elif refusal and each.state == record.FOLLOWED:
            _give_up(each, f'Heat cannot look, because {refusal}')


def try_as_caller(engine: Any, context: Any, root_id: str) -> None:
    """Try a stack's follow-ups once, and see the deletes of that through."""
    for _ in range(_MOST_LOOKS):
        # A resource's own action searches for its late copies.
        records = [
            each
            for each in unfinished(root_id)
            if each.object_id and each.goal not in record.ABOUT_A_RESOURCE
        ]
        if not records:
            return
        if not visit.run(engine, Batch(context, records, ServiceHealth())):
            return
        waits.sleep(_LOOK_SECONDS)

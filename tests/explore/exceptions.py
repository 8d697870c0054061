"""The only findings that do not fail a history, each with its reason."""

import re

from tests.explore import rules

_OCTAVIAS = '_(balancer|listener|pool|member|monitor|policy|rule)$'


def _follows_a_fault(finding, verdict):
    """For rules 3 to 5 alone: no fault excuses a loss."""
    first = min(verdict.result.met)
    begun = (index for index in verdict.begun if index < first)
    return finding.rule > 2 and finding.line >= max(begun, default=0)


def _has_a_stock_engine(verdict):
    kinds = {line.get('engines') for line in verdict.history}
    return bool(kinds & {'stock', 'both'})


def _was_off(feature, finding, verdict):
    """No feature that is off excuses a breach of rule 1, 2 or 5."""
    since = verdict.result.off_since.get(feature)
    return (
        finding.rule in (3, 4) and since is not None and since <= finding.line
    )


def _is_stocks_without(feature, finding, verdict):
    """Return whether a feature has been off, and stock Heat does the same."""
    return _was_off(feature, finding, verdict) and verdict.is_stocks_fault(
        finding
    )


def _died_unlike_stock_heat(finding, verdict):
    """Return whether an engine died at a step that stock Heat cannot match.

    Only a request that changes the cloud is the same step in both: stock Heat
    reads, logs in and writes to its database at other times. A restart's kill
    comes 90 seconds after its point. An engine whose death switches features
    has worked with features that its successor lacks.
    """
    history = verdict.history
    starts = [i for i, x in enumerate(history) if 'do' in x and 'at' not in x]
    first = max(index for index in starts if index <= finding.line)
    last = min(index for index in [*starts, 10**6] if index > finding.line)
    return 'death' in verdict.result.facts and any(
        line['fault'] in ('death', 'restart')
        and (
            line['fault'] == 'restart'
            or re.search('^write| GET |/auth/tokens', line['at'])
            or 'features_off' in line
            or index not in verdict.stock().met
        )
        for index, line in enumerate(history)
        if first < index < last and index in verdict.result.met
    )


def without_hangs_a_stack_hangs_as_in_stock_heat(finding, verdict):
    """Only that feature ends an operation on which no engine is working."""
    return finding.problem == 'does not come to rest' and _is_stocks_without(
        'hangs', finding, verdict
    )


def without_hangs_nothing_ends_a_dead_engines_operation(finding, verdict):
    """Stock Heat ends only a legacy stack's operation after a death.

    Whether a death leaves a convergence stack in progress depends on the step
    at which it comes, so only a death at the same step can be compared.
    """
    is_stuck = re.match('does not come|ends in .*IN_PROGRESS', finding.problem)
    return (
        is_stuck
        and not verdict.history[0].get('legacy')
        and _was_off('hangs', finding, verdict)
        and _died_unlike_stock_heat(finding, verdict)
    )


def without_resume_a_dead_engines_operation_is_failed(finding, verdict):
    """The watchdog marks it FAILED, and the user can begin it again.

    Stock Heat finishes only because its engine died at another step or lived.
    """
    return (
        finding.detail.startswith('Its engine died')
        and finding.problem.startswith('ends in')
        and _was_off('resume', finding, verdict)
        and _died_unlike_stock_heat(finding, verdict)
    )


def without_create_recovery_a_create_leaks_as_in_stock_heat(finding, verdict):
    """Nothing searches for the object of a create whose reply was lost.

    That object may then be in the way of the stack's delete.
    """
    return (
        finding.problem.startswith(('is left', 'is there', 'cannot be'))
        and bool(verdict.result.met)
        and _is_stocks_without('create_recovery', finding, verdict)
    )


def without_resume_a_death_leaves_what_it_does_in_stock_heat(finding, verdict):
    """No engine finishes the step that the dead engine had begun."""
    return 'death' in verdict.result.facts and _is_stocks_without(
        'resume', finding, verdict
    )


def without_delete_cleanup_a_delete_ends_as_in_stock_heat(finding, verdict):
    """The stack's own objects may hold the delete up, or be forgotten."""
    is_of_a_delete = finding.problem.startswith(('is left', 'cannot be'))
    return is_of_a_delete and _is_stocks_without(
        'delete_cleanup', finding, verdict
    )


def without_updates_an_update_ends_as_in_stock_heat(finding, verdict):
    """An update or a rollback may leave the cloud unlike the template."""
    actions = {line.get('do') for line in verdict.history[: finding.line + 1]}
    return bool(actions & {'update', 'go back'}) and _is_stocks_without(
        'updates', finding, verdict
    )


def without_updates_a_server_does_not_wait_for_its_volume(finding, verdict):
    """Heat boots a server without waiting for its volume's detach.

    Stock Heat resends a detach at once after a reset, and so may win that
    race. ``core`` first looks for the effect, and only ``updates`` makes the
    boot wait. The update fails, and can be repeated.
    """
    faults = (verdict.history[index] for index in verdict.result.met)
    return (
        'Invalid volume: it is not available' in finding.detail
        and finding.problem.startswith('ends in')
        and _was_off('updates', finding, verdict)
        and any(
            line['fault'].endswith('reset')
            and re.search(' DELETE .*/os-volume_attachments', line['at'])
            for line in faults
        )
    )


def only_a_working_engine_with_hangs_explains_a_wait(finding, verdict):
    """An engine that is dead, paused or without its database writes no event.

    Nor does one that waits for the reply to a GET, until that request's
    timeout.
    """
    mute = {'death', 'pause', 'restart', 'database away', 'unlock fails'}
    faults = (verdict.history[index] for index in verdict.result.met)
    return finding.rule == 6 and (
        mute & verdict.result.facts
        or 'hangs' in verdict.result.off_since
        or _has_a_stock_engine(verdict)
        or any(x['fault'] == 'slow' and ' GET ' in x['at'] for x in faults)
    )


def an_engine_without_the_plugin_met_a_fault(finding, verdict):
    """Such an engine has stock Heat's faults.

    Rules 1 and 2 still hold. So does the rest if it only died in a create,
    since the plugin is installed for such stacks.
    """
    facts = verdict.result.facts
    return 'a fault met stock Heat' in facts and _follows_a_fault(
        finding, verdict
    )


def an_engine_without_the_plugin_did_as_stock_heat_does(finding, verdict):
    """It does so with no fault too, as when two of its updates overlap.

    Nor does it search for what a dead engine made, when it replaces or
    deletes that resource.
    """
    facts = verdict.result.facts
    has_stock = finding.rule > 2 and _has_a_stock_engine(verdict)
    is_its = 'death' not in facts or 'stock Heat ran after the create' in facts
    return has_stock and is_its and verdict.stock_has(finding)


def an_engine_without_the_plugin_met_a_port_made_anew(finding, verdict):
    """It cannot free the address of a port that a rollback has made anew.

    Stock Heat fails that rollback, and so has no such port. The next update
    by an engine with the plugin finishes the replace.
    """
    return (
        _has_a_stock_engine(verdict)
        and 'fixed IP address is already in use' in finding.detail
        and any(
            each.status == 'ROLLBACK_COMPLETE'
            and verdict.stock().endings.get(index, each).status != each.status
            for index, each in verdict.result.endings.items()
        )
    )


def heat_lost_a_statement_of_its_own(finding, verdict):
    """Heat repeats few of its database calls, and the plugin adds no retry.

    What fails is then a matter of which call came during the outage.
    """
    return (
        "one of Heat's own statements failed" in verdict.result.facts
        and rules.PLUGINS_STATEMENT not in finding.detail
        and _follows_a_fault(finding, verdict)
    )


def a_trust_had_no_stack(finding, verdict):
    """Heat asks for a trust before it stores the stack.

    If no stack comes of that request, or a copy of it lands after the stack's
    delete, nothing exists on which the trust could be recorded.
    """
    create = verdict.result.endings.get(0)
    faults = (verdict.history[index] for index in verdict.result.met)
    return finding.subject == 'a trust' and (
        (create and create.status == 'REFUSED')
        or any(
            line['fault'].startswith('late') and 'POST /OS-TRUST' in line['at']
            for line in faults
        )
    )


def heat_neither_finishes_nor_undoes_a_failed_action(finding, verdict):
    """Heat compares a template with the last one, and not with the cloud.

    So the part of a create or an update in place that was cut short stays as
    it is, as does a resize that was cancelled. A server's ports are repaired.
    """
    is_of_a_value = re.match(
        'has another|has other (?!ports)', finding.problem
    )
    return finding.detail == rules.CUT_SHORT and is_of_a_value


def a_volume_could_not_be_attached_again(finding, verdict):
    """A fault failed its update and its reattach, so it stays detached.

    Stock Heat leaves it so too. A later operation cannot know whether the user
    still wants it on that server.
    """
    return (
        finding.problem == 'lacks an attachment'
        and 'UPDATE of OS::Cinder::Volume' in verdict.result.facts
        and bool(verdict.result.met)
        and _follows_a_fault(finding, verdict)
    )


def a_rollback_keeps_what_it_replaces(finding, verdict):
    """Heat's next operation deletes it, and nothing is deleted earlier."""
    return finding.detail == rules.REPLACED


def a_rollback_replaces_an_octavia_object_that_failed(finding, verdict):
    """Heat does so whatever state it is in, and none of them holds data.

    Stock Heat may keep it by failing its rollback on the same errors.
    """
    facts = verdict.result.facts
    endings = verdict.result.endings.values()
    return (
        finding.rule == 1
        and re.search(_OCTAVIAS, finding.subject)
        and any(each.startswith('UPDATE of OS::Octavia') for each in facts)
        and any(each.status.startswith('ROLLBACK') for each in endings)
    )


def stock_heat_fails_an_attach_before_a_replace_ends(finding, verdict):
    """So it keeps the server that it was told to replace.

    The plugin finishes the replace, and fails only at a later typo.
    """
    attach = 'CREATE of OS::Cinder::VolumeAttachment'
    return (
        finding.subject.endswith(('_server', '_server/disk'))
        and finding.problem == 'was destroyed'
        and "'typo': 'sibling'" in str(verdict.history)
        and attach in verdict.stock(False).facts - verdict.result.facts
    )


def heats_cleanup_raced_a_sibling_that_failed(finding, verdict):
    """Heat deletes what it has replaced while the rest of the update runs.

    How far that gets before a failure ends it is a matter of timing. This
    covers only Neutron's objects, and only if stock Heat has begun it too.
    """
    return (
        re.search('_(net|subnet|port|router)$', finding.subject)
        and finding.problem == 'was destroyed'
        and "'typo': 'sibling'" in str(verdict.history)
        and 'an update began its cleanup' in verdict.stock().facts
    )


def a_late_copy_landed_after_its_twin_was_deleted(finding, verdict):
    """None is searched for where the service refuses a second copy.

    That holds for a group's own rules, a guest's login and the project that
    holds such logins. Stock Heat leaves each of them too.
    """
    faults = (verdict.history[index] for index in verdict.result.met)
    paths = {
        'a project': '/projects',
        'a security_group_rule': '-rules',
        'a user': '/users',
    }
    is_extra = finding.rule > 2 and finding.subject in paths
    return is_extra and any(
        line['fault'].startswith('late')
        and re.search(f' POST .*{paths[finding.subject]}', line['at'])
        for line in faults
    )


def a_change_landed_minutes_late(finding, verdict):
    """No request can be called back, and a late one undoes later work.

    The plugin allows a minute for that. A late create is no exception. A late
    detach also undoes the user's own attachment, if it does so in stock Heat.
    """
    faults = (verdict.history[index] for index in verdict.result.met)
    is_undone = finding.problem.startswith(
        ('lacks', 'has another', 'has other', 'is not')
    ) or (finding.problem == 'was detached' and verdict.stock_has(finding))
    return is_undone and any(
        line['fault'].startswith('late')
        and line['seconds'] > 60
        and re.search(' (PUT|DELETE) | POST .*/ID/', line['at'])
        for line in faults
    )


def a_user_repeated_an_unanswered_request(finding, verdict):
    """Nothing tells that object from a late copy.

    It takes the same user, Heat's generated name and every value, within ten
    minutes of a gateway's error. See docs/features/create_recovery.rst.
    """
    facts = verdict.result.facts
    has_gateway_error = facts & {'504', 'late after 504', 'outage', 'undone'}
    return finding.detail == rules.EXACT_COPY and bool(has_gateway_error)


def a_long_pause_ends_what_cannot_be_resumed(finding, verdict):
    """An engine that is silent for minutes counts as dead.

    What it had in hand is then resumed or marked FAILED.
    """
    is_failed = finding.detail.startswith('Its engine died')
    return finding.rule == 4 and is_failed and 'pause' in verdict.result.facts


def an_abandon_is_not_resumed(finding, verdict):
    """Its stack is marked FAILED, and the user can abandon it again."""
    is_failed = finding.detail.startswith('Its engine died')
    return finding.subject == 'the abandon' and is_failed


def a_create_of_a_type_with_no_journal_is_not_resumed(finding, verdict):
    """Nothing says whether its request was sent, so it fails and is reported.

    The explorer's only such type is the subnet pool.
    """
    is_pools = 'subnetpool: The engine died in a call' in finding.detail
    return finding.rule == 4 and is_pools


def a_cancel_landed_on_the_next_nested_update(finding, verdict):
    """Heat cancels a nested stack's update by a message that names none.

    If an operation overtakes another, timing decides which update it ends.
    """
    overlaps = any('do' in line and 'at' in line for line in verdict.history)
    is_cancelled = finding.detail.endswith('Stack UPDATE cancelled')
    return finding.rule == 4 and overlaps and is_cancelled


def an_operation_began_just_as_another_failed(finding, verdict):
    """Heat then drops it without a word, and the stack stays FAILED."""
    was_dropped = 'Heat dropped an operation' in verdict.result.facts
    return was_dropped and finding.problem.startswith('ends in')


def the_legacy_engine_does_so_with_no_fault(finding, verdict):
    """It hides from a resource what the rest of its update or delete will do.

    So a server keeps a port whose resource is then deleted. It also forgets a
    guest's login after a replace that fails, for whatever reason.
    """
    is_legacy = verdict.history[0].get('legacy') and finding.rule > 2
    is_login = finding.subject == 'a user'
    return is_legacy and (
        verdict.stock_has(finding, disturbed=False)
        or (is_login and verdict.stock_has(finding))
    )


def the_legacy_engine_died_at_the_end_of_a_delete(finding, verdict):
    """The cloud is clean, but Heat lists the stack and refuses its delete."""
    return (
        verdict.history[0].get('legacy')
        and 'death' in verdict.result.facts
        and finding.problem == 'cannot be deleted'
        and finding.detail.startswith('Stack DELETE completed')
    )


def the_legacy_engine_deletes_replaced_objects_first(finding, verdict):
    """After a failed update the rest of the stack may still use them."""
    return (
        'Error deleting backup resources: Resource DELETE failed: InUse'
        in (finding.detail)
    )


def the_legacy_engine_forgets_what_a_failed_replace_kept(finding, verdict):
    """Its delete swaps the IDs of the old and the new object in memory only.

    So a delete that fails forgets the old object. To store the swap is worse:
    the next delete swaps the IDs back, and then deletes the old object
    whatever its deletion policy.
    """
    statuses = {each.status for each in verdict.result.endings.values()}
    return (
        verdict.history[0].get('legacy')
        and finding.problem.startswith('is left')
        and {'UPDATE_FAILED', 'DELETE_FAILED'} <= statuses
        and verdict.stock_has(finding)
    )


def stock_heat_takes_the_users_object_too(finding, verdict):
    """Heat finds a VPC's router by name, and owns all of a group's rules."""
    kinds = 'a router of the user', 'a security_group_rule of the user'
    return finding.subject in kinds and verdict.stock_has(finding)


ALL = [
    only_a_working_engine_with_hangs_explains_a_wait,
    an_engine_without_the_plugin_met_a_fault,
    an_engine_without_the_plugin_did_as_stock_heat_does,
    an_engine_without_the_plugin_met_a_port_made_anew,
    heat_lost_a_statement_of_its_own,
    a_trust_had_no_stack,
    heat_neither_finishes_nor_undoes_a_failed_action,
    a_volume_could_not_be_attached_again,
    a_rollback_keeps_what_it_replaces,
    a_rollback_replaces_an_octavia_object_that_failed,
    stock_heat_fails_an_attach_before_a_replace_ends,
    heats_cleanup_raced_a_sibling_that_failed,
    a_late_copy_landed_after_its_twin_was_deleted,
    a_change_landed_minutes_late,
    a_user_repeated_an_unanswered_request,
    a_long_pause_ends_what_cannot_be_resumed,
    an_abandon_is_not_resumed,
    a_create_of_a_type_with_no_journal_is_not_resumed,
    a_cancel_landed_on_the_next_nested_update,
    an_operation_began_just_as_another_failed,
    the_legacy_engine_does_so_with_no_fault,
    the_legacy_engine_died_at_the_end_of_a_delete,
    the_legacy_engine_deletes_replaced_objects_first,
    the_legacy_engine_forgets_what_a_failed_replace_kept,
    stock_heat_takes_the_users_object_too,
    without_hangs_a_stack_hangs_as_in_stock_heat,
    without_hangs_nothing_ends_a_dead_engines_operation,
    without_resume_a_dead_engines_operation_is_failed,
    without_create_recovery_a_create_leaks_as_in_stock_heat,
    without_resume_a_death_leaves_what_it_does_in_stock_heat,
    without_delete_cleanup_a_delete_ends_as_in_stock_heat,
    without_updates_an_update_ends_as_in_stock_heat,
    without_updates_a_server_does_not_wait_for_its_volume,
]


def excuse(finding, verdict):
    """The name of the exception that a finding falls under, if any."""
    for exception in ALL:
        if exception(finding, verdict):
            return exception.__name__.replace('_', ' ')
    return None

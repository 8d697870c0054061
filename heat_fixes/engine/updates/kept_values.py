"""Guard: an update does not insist on finding what a resource already has.

Heat 18 to 27 refuse any update of a stack once a server's image has been
retired, or if the caller lacks its key pair. A new or changed value is still
looked up, and so is every value of a resource that is to be replaced.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from typing import Any

from heat.engine import (
    constraints,
    function,
    parameters,
    properties,
    resource,
    service,
    translation,
)
from heat.engine import stack as stacks
from heat.engine.resources.openstack.nova import server
from heat.objects import resource as resources

from heat_fixes import action_context
from heat_fixes.engine import patch


class _State(threading.local):
    stack_id: str | None = None  # of the stack that is being validated anew
    rows: dict[str, Any] = {}  # its resources
    values: Any = {}  # and its parameters
    lenient = False


_state = _State()
_with = functools.partial(action_context.replaced, _state)


@patch.around(service.EngineService, '_prepare_stack_updates')
def _updating(proceed: patch.Proceed, engine: Any, current_stack: Any) -> Any:
    with _with(
        stack_id=current_stack.id, rows={}, values=current_stack.parameters
    ):
        return proceed()


@patch.around(stacks.Stack, 'validate')
def _validate_stack(proceed: patch.Proceed, stack: Any) -> Any:
    stack_id = _state.stack_id
    is_nested = bool(_state.rows)
    if is_nested:
        parent = _state.rows.get(stack.parent_resource_name)
        stack_id = parent and parent.physical_resource_id
    rows = {}
    if stack_id:
        active = resources.Resource.get_all_active_by_stack(
            stack.context, stack_id
        )
        rows = {row.name: row for _, row in sorted(active.items())}
    if rows:
        with contextlib.suppress(Exception):  # which Heat is about to report
            _keep_all(stack.resources, rows, is_nested)
    with _with(stack_id=None, rows=rows):
        return proceed()


def _keep_all(members: Any, rows: dict[str, Any], is_nested: bool) -> None:
    # A group is validated by a sample member, which may have a new name.
    sample = is_nested and len(members) == 1 and next(iter(rows.values()))
    # Heat validates only one of several that are defined alike.
    fresh = {each.t for each in members.values() if each.name not in rows}
    for name, rsrc in members.items():
        row = rows.get(name) or sample
        if (row and row.physical_resource_id) and (
            (sample or rsrc.t not in fresh)
            and (row.status == rsrc.COMPLETE or row.action == rsrc.UPDATE)
        ):
            _keep(rsrc, rsrc.properties, row.properties_data or {})


@patch.around(parameters.Parameter, 'validate')
def _validate_parameter(proceed: patch.Proceed, param: Any) -> Any:
    kept = False
    with contextlib.suppress(Exception):  # which Heat is about to report
        kept = _state.values[param.name] == param.value()
    with _with(lenient=kept):
        return proceed()


def _keep(rsrc: Any, props: Any, stored: dict[str, Any]) -> None:
    """Mark the unchanged properties, unless the others mean a replacement."""
    kept: set[str] = set()
    changed: set[str] = set()
    for key in {*props.data, *stored}:
        given = props.data.get(key)
        if any(True for _ in function.dependencies(given)):
            continue  # it is not known until it is due
        same = _resolves_to(given, stored.get(key))
        (kept if same else changed).add(key)
    props._kept = kept
    if changed and (
        not changed <= rsrc.calc_update_allowed(props)
        or rsrc.needs_replace_with_prop_diff(changed, props, props)
    ):
        props._kept = ()


@patch.around(resource.Resource, '_prepare_update_props')
def _prepare_update(proceed: patch.Proceed, rsrc: Any) -> Any:
    after_props, before_props = proceed()
    stored = rsrc._stored_properties_data or {}
    after_props._kept = {
        key
        for key, given in after_props.data.items()
        if key in stored
        and _resolves_to(given, stored[key])
        and not _names_a_dependency(rsrc, stored[key])
    }
    return after_props, before_props


def _names_a_dependency(rsrc: Any, value: Any) -> bool:
    """If that has been replaced, the same name means another object."""
    definition = rsrc.stack.defn
    for name in rsrc.t.required_resource_names():
        with contextlib.suppress(Exception):  # it has gone, or has no name
            given = definition.resource_definition(name)._properties['name']
            if repr(function.resolve(given)) in repr(value):
                return True
    return False


def _resolves_to(given: Any, value: Any) -> bool:
    with contextlib.suppress(Exception):  # which Heat is about to report
        return function.resolve(given) == value
    return False


@patch.around(properties.Properties, '_get_property_value')
def _get_value(proceed: patch.Proceed, props: Any, key: str) -> Any:
    if key not in getattr(props, '_kept', ()):
        return proceed()
    with _with(lenient=True):
        return proceed()


@patch.around(constraints.BaseCustomConstraint, 'validate')
def _is_valid(proceed: patch.Proceed) -> Any:
    return _state.lenient or proceed()


@patch.around(translation.Translation, 'translate')
def _translate(proceed: patch.Proceed, rules: Any) -> Any:
    """A name that is still there is used, as the handler may need its ID."""
    ignore = rules._ignore_resolve_error or _state.lenient
    with action_context.replaced(rules, _ignore_resolve_error=ignore):
        return proceed()


@patch.around(server.Server, '_validate_image_flavor')
def _validate_image_flavor(
    proceed: patch.Proceed, resource: server.Server
) -> None:
    """Skip the check of an unchanged image, which may be deactivated now."""
    kept = getattr(resource.properties, '_kept', ())
    if not (resource.IMAGE in kept and resource.FLAVOR in kept):
        proceed()

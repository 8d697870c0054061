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

from heat.common import exception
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
from heat.objects import resource as resources

from heat_fixes.clients import operation
from heat_fixes.engine.support import seam


class _State(threading.local):
    stack_id: str | None = None  # of the stack that is being validated anew
    rows: dict[str, Any] = {}  # its resources
    values: Any = {}  # and its parameters
    lenient = False


_state = _State()
_with = functools.partial(operation.changed, _state)


def seams() -> list[seam.Seam]:
    rsrc = resource.Resource
    return [
        seam.Seam(service.EngineService, '_prepare_stack_updates', _updating),
        seam.Seam(stacks.Stack, 'validate', _validate_stack),
        seam.Seam(parameters.Parameter, 'validate', _validate_parameter),
        seam.Seam(rsrc, '_prepare_update_props', _prepare_update),
        seam.Seam(rsrc, '_prepare_update_replace', _prepare_replace),
        seam.Seam(properties.Properties, '_get_property_value', _get_value),
        seam.Seam(constraints.BaseCustomConstraint, 'validate', _is_valid),
        seam.Seam(translation.Translation, 'translate', _translate),
    ]


def _updating(
    original: Any,
    engine: Any,
    cnxt: Any,
    current_stack: Any,
    *a: Any,
    **kw: Any,
) -> Any:
    with _with(
        stack_id=current_stack.id, rows={}, values=current_stack.parameters
    ):
        return original(engine, cnxt, current_stack, *a, **kw)


def _validate_stack(original: Any, stack: Any, *args: Any, **kw: Any) -> Any:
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
        return original(stack, *args, **kw)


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


def _validate_parameter(
    original: Any, param: Any, *args: Any, **kw: Any
) -> Any:
    kept = False
    with contextlib.suppress(Exception):  # which Heat is about to report
        kept = _state.values[param.name] == param.value()
    with _with(lenient=kept):
        return original(param, *args, **kw)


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


def _prepare_update(original: Any, rsrc: Any, after: Any, before: Any) -> Any:
    after_props, before_props = original(rsrc, after, before)
    stored = rsrc._stored_properties_data or {}
    after_props._kept = {
        key
        for key, given in after_props.data.items()
        if key in stored and _resolves_to(given, stored[key])
    }
    rsrc._heading_for = after
    return after_props, before_props


def _resolves_to(given: Any, value: Any) -> bool:
    with contextlib.suppress(Exception):  # which Heat is about to report
        return function.resolve(given) == value
    return False


def _prepare_replace(original: Any, rsrc: Any, action: str) -> None:
    """Take nothing from a resource whose replacement cannot be made."""
    after = getattr(rsrc, '_heading_for', None)
    # In a legacy rollback this call gives the ports back instead.
    undoing = (
        rsrc.stack.action == rsrc.stack.ROLLBACK and not rsrc.stack.convergence
    )
    has_ports = hasattr(rsrc, 'get_all_ports') and any(
        rsrc.get_all_ports(rsrc)
    )
    if after is not None and has_ports and not undoing:
        props = after.properties(rsrc.properties_schema, rsrc.context)
        rsrc.translate_properties(props)
        try:
            props.validate()
        except exception.StackValidationFailed as error:
            raise exception.ResourceFailure(error, rsrc, action) from error
    original(rsrc, action)


def _get_value(original: Any, props: Any, key: str, *a: Any, **kw: Any) -> Any:
    if key not in getattr(props, '_kept', ()):
        return original(props, key, *a, **kw)
    with _with(lenient=True):
        return original(props, key, *a, **kw)


def _is_valid(original: Any, constraint: Any, value: Any, context: Any) -> Any:
    return _state.lenient or original(constraint, value, context)


def _translate(original: Any, rules: Any, *args: Any, **kwargs: Any) -> Any:
    """A name that is still there is used, as the handler may need its ID."""
    before = rules._ignore_resolve_error
    rules._ignore_resolve_error = before or _state.lenient
    try:
        return original(rules, *args, **kwargs)
    finally:
        rules._ignore_resolve_error = before

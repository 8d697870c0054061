"""Guard: lets an update keep a value whose object cannot be found any more.

Heat 18 to 27 refuse any update of a stack once a server's image has been
retired, or if the caller lacks the server's key pair.

A *kept* property or parameter is one that the update leaves unchanged. While
Heat reads a kept value, the thread is *lenient*: custom constraints pass, and
a name that cannot be resolved is no error. A new or changed value is still
looked up, and so is every value of a resource that is to be replaced.

The keys of the kept properties are stored on Heat's ``Properties`` object, as
``_kept``. Only this module reads that attribute.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from heat.engine import function
from heat.engine.constraints import BaseCustomConstraint
from heat.engine.parameters import Parameter
from heat.engine.properties import Properties
from heat.engine.resource import Resource
from heat.engine.resources.openstack.nova import server
from heat.engine.service import EngineService
from heat.engine.stack import Stack
from heat.engine.translation import Translation
from heat.objects import resource as resource_objects

from heat_fixes import action_context
from heat_fixes.engine import patch

if TYPE_CHECKING:
    # The stored resources of a stack, by name.
    _Rows = dict[str, resource_objects.Resource]


class _State(threading.local):
    """What this thread knows of the stack whose update it is validating."""

    # The ID of the stack to be updated, until its new version is validated.
    stack_id: str | None = None
    # The current values of that stack's parameters.
    parameters: Mapping[str, object] = {}
    # The stored resources of the stack, or nested stack, being validated.
    rows: _Rows = {}
    # Whether Heat is reading a kept value.
    lenient = False


_state = _State()


@patch.around(EngineService, '_prepare_stack_updates')
def _note_current_stack(
    proceed: patch.Proceed, engine: EngineService, current_stack: Stack
) -> object:
    """Remember the existing stack while Heat validates its new version."""
    with action_context.replaced(
        _state,
        stack_id=current_stack.id,
        rows={},
        parameters=current_stack.parameters,
    ):
        return proceed()


@patch.around(Stack, 'validate')
def _validate_stack(proceed: patch.Proceed, stack: Stack) -> object:
    """Mark the kept properties of a stack's resources before validating it.

    Heat validates a nested stack during its parent's validation. The parent's
    stored resource then leads to the existing nested stack.
    """
    stack_id = _state.stack_id
    is_nested = bool(_state.rows)
    if is_nested:
        parent = _state.rows.get(stack.parent_resource_name)
        stack_id = parent.physical_resource_id if parent else None
    rows = {}
    if stack_id:
        rows_by_id = resource_objects.Resource.get_all_active_by_stack(
            stack.context, stack_id
        )
        # Of the rows that share a name, the newest wins.
        rows = {row.name: row for _, row in sorted(rows_by_id.items())}
    if rows:
        with contextlib.suppress(Exception):  # the validation will report it
            _mark_resources(stack.resources, rows, is_nested)
    with action_context.replaced(_state, stack_id=None, rows=rows):
        return proceed()


def _mark_resources(
    resources: Mapping[str, Resource], rows: _Rows, is_nested: bool
) -> None:
    """Mark the kept properties of each new resource that exists already."""
    # Heat validates a group by one sample member, which may have a new name.
    # That member is compared with any existing member.
    sample_row = None
    if is_nested and len(resources) == 1:
        sample_row = next(iter(rows.values()))
    # Heat validates only one of the resources that have equal definitions. If
    # any of them is added, none may therefore be treated leniently.
    added_definitions = {
        resource.t
        for resource in resources.values()
        if resource.name not in rows
    }
    for name, resource in resources.items():
        row = rows.get(name) or sample_row
        if not (row and row.physical_resource_id):
            continue
        if not sample_row and resource.t in added_definitions:
            continue
        if row.status == resource.COMPLETE or row.action == resource.UPDATE:
            _mark_properties(resource, row.properties_data or {})


def _mark_properties(resource: Resource, stored: Mapping[str, object]) -> None:
    """Mark a resource's unchanged properties, unless it is to be replaced."""
    properties = resource.properties
    kept: set[str] = set()
    changed: set[str] = set()
    for key in {*properties.data, *stored}:
        given = properties.data.get(key)
        if _depends_on_a_resource(given):
            continue  # the value is not known until the resource's turn
        if _resolves_to(given, stored.get(key)):
            kept.add(key)
        else:
            changed.add(key)
    # The mark comes first, because the type may read the properties below.
    properties._kept = kept
    if changed and _needs_replacement(resource, properties, changed):
        properties._kept = ()


def _depends_on_a_resource(snippet: object) -> bool:
    return any(True for _ in function.dependencies(snippet))


def _needs_replacement(
    resource: Resource, properties: Properties, changed: set[str]
) -> bool:
    """Return whether a change of some properties replaces a resource."""
    if not changed <= resource.calc_update_allowed(properties):
        return True
    return resource.needs_replace_with_prop_diff(
        changed, properties, properties
    )


def _resolves_to(snippet: object, value: object) -> bool:
    """Return whether a piece of a template resolves to a value."""
    with contextlib.suppress(Exception):  # Heat will report it
        return function.resolve(snippet) == value
    return False


@patch.around(Parameter, 'validate')
def _validate_parameter(
    proceed: patch.Proceed, parameter: Parameter
) -> object:
    """Validate a parameter leniently if the update leaves it unchanged."""
    is_kept = False
    # The parameter may be new, or have a bad value that Heat will report.
    with contextlib.suppress(Exception):
        is_kept = _state.parameters[parameter.name] == parameter.value()
    with action_context.replaced(_state, lenient=is_kept):
        return proceed()


@patch.around(Resource, '_prepare_update_props')
def _mark_for_update(
    proceed: patch.Proceed, resource: Resource
) -> tuple[Properties, Properties]:
    """Mark the kept properties again when a resource's own update begins."""
    after_props, before_props = proceed()
    stored = resource._stored_properties_data or {}
    after_props._kept = {
        key
        for key, given in after_props.data.items()
        if key in stored
        and _resolves_to(given, stored[key])
        and not _names_a_dependency(resource, stored[key])
    }
    return after_props, before_props


def _names_a_dependency(resource: Resource, value: object) -> bool:
    """Return whether a value has the name of an object that a resource needs.

    Such a value is never kept. If the update has replaced that object, the
    same name means another object.
    """
    stack_definition = resource.stack.defn
    for name in resource.t.required_resource_names():
        # The dependency may have been removed, or have no name property.
        with contextlib.suppress(Exception):
            dependency = stack_definition.resource_definition(name)
            object_name = function.resolve(dependency._properties['name'])
            # By repr(), the name is found at any depth of a list or a map.
            if repr(object_name) in repr(value):
                return True
    return False


@patch.around(Properties, '_get_property_value')
def _read_property(
    proceed: patch.Proceed, properties: Properties, key: str
) -> object:
    """Read a property leniently if it is kept."""
    if key not in getattr(properties, '_kept', ()):
        return proceed()
    with action_context.replaced(_state, lenient=True):
        return proceed()


@patch.around(BaseCustomConstraint, 'validate')
def _validate_constraint(proceed: patch.Proceed) -> bool:
    """Let a kept value pass a custom constraint, without any lookup."""
    return _state.lenient or proceed()


@patch.around(Translation, 'translate')
def _translate(proceed: patch.Proceed, translation: Translation) -> object:
    """Ignore an error in turning a kept name into an ID.

    The name is still looked up, because the handler may need the ID.
    """
    ignore = translation._ignore_resolve_error or _state.lenient
    with action_context.replaced(translation, _ignore_resolve_error=ignore):
        return proceed()


@patch.around(server.Server, '_validate_image_flavor')
def _validate_image_flavor(
    proceed: patch.Proceed, resource: server.Server
) -> None:
    """Skip the check of a kept image and flavor; the image may be inactive."""
    kept = getattr(resource.properties, '_kept', ())
    if not (resource.IMAGE in kept and resource.FLAVOR in kept):
        proceed()

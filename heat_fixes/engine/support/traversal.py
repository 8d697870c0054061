"""How far a traversal has got, from its graph and its sync points."""

from __future__ import annotations

from typing import Any

from heat.engine import sync_point

from heat_fixes import compat
from heat_fixes.engine.support import records

_Node = tuple[str, bool]  # an entity's ID, and whether it is being updated


def ready(stack: Any) -> set[str] | None:
    """The IDs of the resources that may start and have not finished.

    None until the traversal has sync points.
    """
    heard = {
        _node(point): {
            _node(sender)
            for sender in sync_point.deserialize_input_data(point.input_data)
        }
        for point in records.sync_points(stack.id, stack.traversal)
    }
    return frontier(records.edges(stack.id), heard) if heard else None


def frontier(edges: list[Any], heard: dict[_Node, set[_Node]]) -> set[str]:
    """``heard`` maps each node to those that have told it they are done."""
    needs: dict[_Node, set[_Node]] = {}
    for requirer, required in edges:
        needs.setdefault(_node(requirer), set())
        if required:
            needs.setdefault(_node(required), set())
            needs[_node(requirer)].add(_node(required))
    finished = set().union(*heard.values())
    return {
        node[0]
        for node, required in needs.items()
        if node not in finished and required <= heard.get(node, set())
    }


def _node(key: Any) -> _Node:
    return str(key[0]), bool(key[1])


__getattr__ = compat.aliases(__name__)

"""How far a traversal has got, from its graph and its sync points."""

from __future__ import annotations

from typing import Any

from heat.engine import sync_point

from heat_fixes.engine import db

_Node = tuple[str, bool]  # an entity's ID, and whether it is being updated


class Progress:
    """One look at a traversal."""

    def __init__(self, stack: Any) -> None:
        points = db.sync_points(stack.id, stack.traversal)
        self._inputs = {_node(point): point.input_data for point in points}
        self._heard = {
            node: set(map(_node, sync_point.deserialize_input_data(data)))
            for node, data in self._inputs.items()
        }
        self._end = stack.id, True
        # The stack's own sync point is the last to be made.
        self.has_begun = self._end in self._inputs
        self._edges = db.graph_edges(stack.id) if self.has_begun else []

    def ready(self) -> set[_Node]:
        return _unfinished(self._edges, self._heard, self._end)

    def has(self, resource_id: Any) -> bool:
        return (str(resource_id), False) in self._inputs

    def has_propagated(self, sender: Any, receiver: Any = None) -> bool:
        """Whether a node has told another, or any other, that it is done."""
        if receiver:
            return _node(sender) in self._heard.get(_node(receiver), ())
        return any(_node(sender) in each for each in self._heard.values())

    def input_data(self, node: _Node) -> Any:
        data = sync_point.deserialize_input_data(self._inputs[node])
        return sync_point.serialize_input_data(data)


def ready(stack: Any) -> set[str] | None:
    """The IDs of the resources that may start and have not finished.

    None until the traversal has its sync points.
    """
    progress = Progress(stack)
    return (
        {node[0] for node in progress.ready()} if progress.has_begun else None
    )


def _unfinished(
    edges: list[Any], heard: dict[_Node, set[_Node]], end: _Node
) -> set[_Node]:
    """A node has finished once it has told all that wait for it."""
    needs: dict[_Node, set[_Node]] = {}
    waiting: dict[_Node, set[_Node]] = {}
    for requirer, required in edges:
        needs.setdefault(_node(requirer), set())
        if required:
            needs.setdefault(_node(required), set())
            needs[_node(requirer)].add(_node(required))
            waiting.setdefault(_node(required), set()).add(_node(requirer))
    return {
        node
        for node, required in needs.items()
        if required <= heard.get(node, set())
        and not all(
            node in heard.get(each, ()) for each in waiting.get(node) or [end]
        )
    }


def _node(key: Any) -> _Node:
    return str(key[0]), bool(key[1])

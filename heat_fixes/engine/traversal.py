"""Works out how far a traversal has got, from its graph and its sync points.

Each node of the graph has a sync point. When a node finishes, it *propagates*:
it reports to the sync point of every node that requires it. A node that
nothing requires reports to the stack's own sync point.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from heat.engine import sync_point

from heat_fixes.engine import db


class Node(NamedTuple):
    """A node of a traversal's graph."""

    entity_id: str  # of a resource, a snapshot or the stack itself
    is_update: bool  # False for a cleanup

    @classmethod
    def of(cls, key: db.NodeKey) -> Node:
        """Return the node for one of Heat's keys, whose ID may be a number."""
        return cls(str(key[0]), bool(key[1]))


class Progress:
    """The state of a stack's current traversal, read from the database once.

    ``has_begun`` says whether Heat has created all the traversal's sync
    points. Heat starts no resource before that.
    """

    def __init__(self, stack: db.StackRow) -> None:
        self._inputs = {
            Node.of((point.entity_id, point.is_update)): point.input_data
            for point in db.sync_points(stack.id, stack.traversal)
        }
        # For each node, the nodes that have reported to it.
        self._reports = {
            node: set(map(Node.of, sync_point.deserialize_input_data(data)))
            for node, data in self._inputs.items()
        }
        self._stack_node = Node(stack.id, is_update=True)
        # Heat creates the stack's own sync point last.
        self.has_begun = self._stack_node in self._inputs
        self._edges = db.graph_edges(stack.id) if self.has_begun else []

    def ready(self) -> set[Node]:
        """Return the nodes that may start, and that have not finished."""
        return _unfinished(self._edges, self._reports, self._stack_node)

    def has_cleanup_node(self, resource_id: int) -> bool:
        """Return whether the graph has a node for a resource's cleanup."""
        return Node(str(resource_id), is_update=False) in self._inputs

    def has_propagated(
        self, sender: db.NodeKey, receiver: db.NodeKey | None = None
    ) -> bool:
        """Return whether a node has reported to ``receiver`` that it is done.

        Without a receiver, a report to any node counts.
        """
        node = Node.of(sender)
        if receiver:
            return node in self._reports.get(Node.of(receiver), ())
        return any(node in senders for senders in self._reports.values())

    def input_data(self, node: Node) -> dict[str, Any]:
        """Return the data for the message that starts a node."""
        data = sync_point.deserialize_input_data(self._inputs[node])
        return sync_point.serialize_input_data(data)


def ready(stack: db.StackRow) -> set[str] | None:
    """Return the IDs of the nodes that may start, and have not finished.

    Return None if Heat has not created all the traversal's sync points yet.
    """
    progress = Progress(stack)
    if not progress.has_begun:
        return None
    return {node.entity_id for node in progress.ready()}


def _unfinished(
    edges: list[db.Edge], reports: dict[Node, set[Node]], stack_node: Node
) -> set[Node]:
    """Return the nodes that have all their reports, and still owe their own.

    ``reports`` has, for each node, the nodes that have reported to it.
    """
    requires: dict[Node, set[Node]] = {}
    required_by: dict[Node, set[Node]] = {}
    for requirer_key, required_key in edges:
        requirer = Node.of(requirer_key)
        requires.setdefault(requirer, set())
        if required_key:
            required = Node.of(required_key)
            requires.setdefault(required, set())
            requires[requirer].add(required)
            required_by.setdefault(required, set()).add(requirer)

    def may_start(node: Node) -> bool:
        return requires[node] <= reports.get(node, set())

    def has_finished(node: Node) -> bool:
        receivers = required_by.get(node) or {stack_node}
        return all(node in reports.get(other, ()) for other in receivers)

    return {
        node for node in requires if may_start(node) and not has_finished(node)
    }

"""The orders in which resident graphs can be chosen for eviction."""

from collections.abc import Callable

from explorer.errors import unknown_name
from explorer.ge.graph_node import GraphNode

# The graph with the lowest key goes first. Only "graph_id" is what GE does.
ORDERS: dict[str, Callable[[GraphNode], int]] = {
    "graph_id": lambda node: node.id,
    "lru": lambda node: node.last_used_step,
}


def parse_order(name: object) -> str:
    key = str(name).strip().casefold().replace(" ", "_").replace("-", "_")
    if key not in ORDERS:
        raise unknown_name("eviction order", name, ORDERS)
    return key

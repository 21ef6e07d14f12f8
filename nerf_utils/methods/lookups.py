"""Indexing, for indices that are known to be in range."""

from typing import Any

from jaxtyping import Array

# Checking for indices that are negative or out of range costs as much as a lookup itself.
UNCHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def take(table: Array, index: Any) -> Array:
    return table.at[index].get(**UNCHECKED)

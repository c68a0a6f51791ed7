"""A binary min-heap in two arrays. The caller keeps its size."""

from ..numeric.jit import Floats, Ints, inlined


@inlined
def push(keys: Floats, items: Ints, size: int, key: float, item: int) -> int:
    at = size
    while at > 0 and keys[(at - 1) // 2] > key:
        parent = (at - 1) // 2
        keys[at], items[at] = keys[parent], items[parent]
        at = parent
    keys[at], items[at] = key, item
    return size + 1


@inlined
def pop(keys: Floats, items: Ints, size: int) -> int:
    """Remove the entry at position 0."""
    size -= 1
    key, item = keys[size], items[size]
    at, child = 0, 1
    while child < size:
        child += child + 1 < size and keys[child + 1] < keys[child]
        if keys[child] >= key:
            break
        keys[at], items[at] = keys[child], items[child]
        at, child = child, 2 * child + 1
    keys[at], items[at] = key, item
    return size

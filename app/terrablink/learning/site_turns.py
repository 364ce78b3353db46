"""Which site gets the next look."""

from terrablink.arrays import Array


def weigh_sites(priority: Array, site: Array, score: Array, looked: Array, paid: Array) -> Array:
    return priority

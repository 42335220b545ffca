"""Counting moral DAGs in polynomial time (Wienöbst, Bannach and Liśkiewicz 2021).

Given its separator, a block is oriented by picking a clique of its petal to go first, ordering that
clique, and orienting each block beyond it. An order that starts with a separator on the way to the
clique could have come from an earlier pick, and is not counted again.
"""

import math
from collections import defaultdict
from functools import lru_cache

from hdfast.graphs.blocks import Block, Blocks, Members


def count_moral_dags(blocks: Blocks) -> int:
    on_the_way: list[list[Members]] = []
    for separator, holder in zip(blocks.separators, blocks.holders, strict=True):
        earlier = [s for s in on_the_way[holder] if s < separator] if separator else []
        on_the_way.append([*earlier, separator])

    counts: dict[Block, int] = {}
    uncounted = {separator: set(range(len(petals))) for separator, petals in blocks.petals.items()}
    product = dict.fromkeys(blocks.petals, 1)  # Of each separator's blocks that are counted.

    def ways_from(block: Block, clique: int) -> int:
        fixed = len(block.separator)
        prefixes = tuple(len(s) - fixed for s in on_the_way[clique] if s > block.separator)
        beyond = (product[s.separator] // counts.get(s, 1) for s in blocks.exits(block, clique))
        return _orders(len(blocks.cliques[clique]) - fixed, prefixes) * math.prod(beyond)

    # A stack, since a long chain would overflow Python's.
    stack = blocks.components()
    while stack:
        if (block := stack[-1]) in counts:
            stack.pop()
        elif needed := _uncounted_beyond(blocks, block, uncounted):
            stack += needed
        else:
            counts[block] = sum(ways_from(block, clique) for clique in blocks.petal(block))
            product[block.separator] *= counts[block]
            uncounted[block.separator].remove(block.number)
    return product[frozenset()]


def _uncounted_beyond(
    blocks: Blocks, block: Block, uncounted: dict[Members, set[int]]
) -> list[Block]:
    near_sides = defaultdict(set)
    for clique in blocks.petal(block):
        for separator, number in blocks.exits(block, clique):
            near_sides[separator].add(number)
    return [Block(s, n) for s, near in near_sides.items() for n in uncounted[s] if near != {n}]


@lru_cache(4096)
def _orders(size: int, prefixes: tuple[int, ...]) -> int:
    """The orders of a set that start with none of some nested subsets, of these sizes."""
    first_at: dict[int, int] = {}
    for n in (*prefixes, size):
        earlier = sum(ways * math.factorial(n - m) for m, ways in first_at.items())
        first_at[n] = math.factorial(n) - earlier
    return first_at[size]

"""Greedy elimination orders that keep tables small, for triangulation and for queries."""

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple


class Elimination(NamedTuple):
    families: list[tuple[int, ...]]  # In order: each vertex, then its neighbours when it goes.
    cells: int  # In the tables of the maximal families.


def eliminate(
    neighbours: Sequence[Iterable[int]], cards: Sequence[int], keep: Collection[int] = ()
) -> Elimination:
    """The best of three greedy orders over the vertices not in `keep`."""
    ones = [1] * len(cards)
    by_fill = _Graph(neighbours, ones, cards)
    best = by_fill.eliminate(keep, fill_first=True)
    if by_fill.added_edges:
        weighted = _Graph(neighbours, cards, cards).eliminate(keep, fill_first=True)
        by_size = _Graph(neighbours, ones, cards).eliminate(keep, fill_first=False)
        best = min(best, weighted, by_size, key=lambda order: order.cells)
    return best


class _Graph:
    """Keeps each vertex's fill (the weight of its unjoined pairs of neighbours) up to date."""

    def __init__(
        self, neighbours: Sequence[Iterable[int]], weights: Sequence[int], cards: Sequence[int]
    ) -> None:
        self.cards, self.weights = cards, weights
        self.log_cards = [round(math.log(card) * 2**30) for card in cards]
        self.near: list[set[int]] = [set() for _ in cards]
        self.near_weight = [0] * len(cards)
        self.fill = [0] * len(cards)
        self.log_size = list(self.log_cards)
        self.changed: set[int] = set()
        for v, others in enumerate(neighbours):
            for u in others:
                if u < v:
                    self._join(u, v)
        self.added_edges = 0

    def _weight_of(self, vertices: Iterable[int]) -> int:
        return sum(map(self.weights.__getitem__, vertices))

    def _join(self, a: int, b: int) -> None:
        common = self.near[a] & self.near[b]
        shared = self._weight_of(common)
        for v in common:
            self.fill[v] -= self.weights[a] * self.weights[b]
        for v, u in (a, b), (b, a):
            self.fill[v] += self.weights[u] * (self.near_weight[v] - shared)
            self.near[v].add(u)
            self.near_weight[v] += self.weights[u]
            self.log_size[v] += self.log_cards[u]
        self.changed |= common

    def _remove(self, v: int) -> None:
        near = self.near[v]
        for a in near if self.fill[v] else ():
            for b in near - self.near[a] - {a}:
                self._join(a, b)
                self.added_edges += 1
        for u in near:
            self.near[u].remove(v)
            self.near_weight[u] -= self.weights[v]
            self.log_size[u] -= self.log_cards[v]
            strangers = self.near_weight[u] - (self.near_weight[v] - self.weights[u])
            self.fill[u] -= self.weights[v] * strangers
        self.changed |= near

    def eliminate(self, keep: Collection[int], fill_first: bool) -> Elimination:
        cost: Callable[[int], tuple[int, int, int]] = (
            (lambda v: (self.fill[v], self.log_size[v], v))
            if fill_first
            else (lambda v: (self.log_size[v] if self.fill[v] else 0, self.fill[v], v))
        )
        left = set(range(len(self.cards))).difference(keep)
        heap = sorted(map(cost, left))
        families: list[tuple[int, ...]] = []
        covered: set[frozenset[int]] = set()
        cells = 0
        while left:
            entry = heapq.heappop(heap)
            v = entry[-1]
            if v not in left or entry != cost(v):
                continue
            left.remove(v)
            family = (v, *sorted(self.near[v]))
            families.append(family)
            if frozenset(family) not in covered:
                cells += math.prod(self.cards[u] for u in family)
            covered.add(frozenset(family[1:]))
            self.changed.clear()
            self._remove(v)
            for u in self.changed & left:
                heapq.heappush(heap, cost(u))
        return Elimination(families, cells)

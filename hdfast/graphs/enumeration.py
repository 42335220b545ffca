"""Listing moral DAGs and perfect orderings lazily. No search here meets a dead end."""

from collections.abc import Callable, Iterator, Sequence, Set

from hdfast.graphs.blocks import Block, Blocks
from hdfast.graphs.cycles import explore
from hdfast.graphs.dag import Dag
from hdfast.graphs.undirected import Undirected


def _every_way(step: Callable[[], Iterator[bool]], depth: int) -> Iterator[None]:
    """Pauses after each way to take `depth` steps. A step yields between doing and undoing."""
    steps = [step()]
    while steps:
        if not next(steps[-1], False):
            steps.pop()
        elif len(steps) < depth:
            steps.append(step())
        else:
            yield


def moral_dags(graph: Undirected, required: Sequence[Set[int]] | None = None) -> Iterator[Dag]:
    """Each moral DAG once, or each with the `required` parents, which `implied_parents` gives.

    Maximum cardinality search, which branches only within one connected set of tied vertices
    (Wienöbst, Luttermann, Bannach and Liśkiewicz 2023).
    """
    names, neighbours = graph.variables, graph.neighbour_positions()
    parents: list[list[int]] = [[] for _ in names]
    placed: dict[int, None] = {}
    # The other vertices, by their number of parents so far.
    waiting = [dict.fromkeys(range(len(names))), *({} for _ in names)]

    def step() -> Iterator[bool]:
        most = len(parents[next(reversed(placed))]) + 1 if placed else 0
        while not waiting[most]:
            most -= 1
        tied = waiting[most]
        for v in explore(neighbours, next(iter(tied)), tied.__contains__):
            if required is not None and not required[v] <= placed.keys():
                continue
            children = [u for u in neighbours[v] if u not in placed]
            placed[v] = tied.pop(v)
            for u in children:
                parents[u].append(v)
                waiting[len(parents[u])][u] = waiting[len(parents[u]) - 1].pop(u)
            yield True
            for u in children:
                parents[u].pop()
                waiting[len(parents[u])][u] = waiting[len(parents[u]) + 1].pop(u)
            tied[v] = placed.pop(v)

    name = names.__getitem__
    for _ in _every_way(step, len(names)):
        named = {v: tuple(map(name, given)) for v, given in zip(names, parents, strict=True)}
        yield Dag._trusted(named, tuple(map(name, placed)))


def perfect_orderings(blocks: Blocks) -> Iterator[list[int]]:
    """Each as the cliques' numbers, in a list that is then reused."""
    ordering: list[int] = []
    unentered = blocks.components()

    def step() -> Iterator[bool]:
        others = len(unentered) - 1
        for place in range(len(unentered)):
            block = unentered.pop(place)
            for clique in blocks.petal(block):
                ordering.append(clique)
                for separator, own in blocks.exits(block, clique):
                    sides = range(len(blocks.petals[separator]))
                    unentered.extend(Block(separator, side) for side in sides if side != own)
                yield True
                del unentered[others:], ordering[-1]
            unentered.insert(place, block)

    for _ in _every_way(step, len(blocks.cliques)):
        yield ordering

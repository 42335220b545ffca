"""How the separators of a chordal graph divide its cliques."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hdfast.graphs.names import Variable, Variables

Members = frozenset[Variable]


class Block(NamedTuple):
    """A component of the graph without `separator` that touches all of the separator."""

    separator: Members
    number: int


class Blocks:
    """Each block is held as its petal: those of its cliques that contain the separator.

    Cliques are numbered in a perfect order, and `holders[j]` is an earlier one with j's separator.
    """

    def __init__(
        self, cliques: Sequence[Variables], separators: Sequence[Variables], holders: Sequence[int]
    ) -> None:
        self.cliques = list(map(frozenset, cliques))
        self.separators = list(map(frozenset, separators))
        self.holders = holders
        self.petals: dict[Members, list[list[int]]] = {}
        # For each clique: the separators within it, and which of their petals it is in.
        self.within: list[dict[Members, int]] = [{} for _ in cliques]
        cliques_with = defaultdict(list)
        for j, clique in enumerate(cliques):
            for variable in clique:
                cliques_with[variable].append(j)
        for separator in dict.fromkeys(self.separators):
            petals = self.petals[separator] = []
            candidates = map(cliques_with.__getitem__, separator)
            for j in min(candidates, key=len, default=range(len(cliques))):
                if separator < self.separators[j]:
                    number = self.within[holders[j]][separator]
                elif separator <= self.cliques[j]:
                    number = len(petals)
                    petals.append([])
                else:
                    continue
                petals[number].append(j)
                self.within[j][separator] = number

    def components(self) -> list[Block]:
        return [Block(frozenset(), i) for i in range(len(self.petals[frozenset()]))]

    def petal(self, block: Block) -> list[int]:
        return self.petals[block.separator][block.number]

    def exits(self, block: Block, clique: int) -> Iterator[Block]:
        """The clique's own side of each separator that leads from it deeper into the block."""
        for separator, number in self.within[clique].items():
            if not separator <= block.separator:
                yield Block(separator, number)

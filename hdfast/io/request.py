"""What is to be read from a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hdfast._native.arrays import Floats
from hdfast.data.column import RawColumn
from hdfast.data.sources import Source
from hdfast.data.states import States
from hdfast.graphs.names import Variable, Variables
from hdfast.io.spelling import Spellings


@dataclass(frozen=True)
class Request:
    declared: States
    columns: Variables | None
    weights: Variable | None
    header: bool | None
    separator: str | None
    encoding: str
    screen: bool
    workers: int | None
    suffix: str

    @property
    def names(self) -> Variables:
        """Those that the file must have."""
        weights = () if self.weights is None else (self.weights,)
        return tuple(dict.fromkeys((*(self.columns or self.declared), *weights)))


class Chunk(NamedTuple):
    """Some rows, with the labels as the file has them."""

    columns: list[RawColumn]
    weights: Floats | None
    rows: int


class Selection(NamedTuple):
    """Positions among a file's columns."""

    places: Mapping[Variable, int]
    weights: int | None
    unused: list[str]

    @classmethod
    def of(cls, names: Sequence[str], request: Request) -> "Selection":
        """A column is named by the variable that means it, if there is one. "" is no name."""
        spellings = Spellings(names)
        meaning = {spellings.resolve(str(variable)): variable for variable in request.names}
        found: dict[Any, int] = {meaning.get(name, name): i for i, name in enumerate(names) if name}
        Source(tuple(found), found.__getitem__).require(request.names)
        weights = None if request.weights is None else found.pop(request.weights)
        kept = [v for v in request.columns or found if v in found]
        if not kept:
            raise ValueError("the data has no variables")
        if request.declared.keys() >= set(kept):
            kept = [v for v in request.declared if v in found]
        places = {v: found.pop(v) for v in kept}
        return cls(places, weights, [names[i] for i in found.values()])

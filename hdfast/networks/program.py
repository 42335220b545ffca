"""Writing sum-product programs for the kernel. csrc/hdfast.h describes the steps."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hdfast._native.arrays import Integers
from hdfast._native.programs import MULTIPLY, READ, WRITE
from hdfast.graphs.names import Variable, Variables
from hdfast.networks.structure import Structure


class Factor(NamedTuple):
    """A table in the program's slots, row-major over `scope`."""

    scope: Variables
    slot: int


ONE = Factor((), 0)


class Program(NamedTuple):
    steps: Integers
    slots: int
    out_cells: int
    operations: int


class ProgramWriter:
    def __init__(self, structure: Structure) -> None:
        self.structure, self.states = structure, structure.states
        self._steps: list[int] = []
        self._free: defaultdict[int, list[int]] = defaultdict(list)
        self._slots, self._out_cells, self._operations = 1, 0, 1

    def cells(self, scope: Variables) -> int:
        return math.prod(self.states.shape(scope))

    def _strides(self, scope: Variables) -> dict[Variable, int]:
        strides, stride = {}, 1
        for variable in reversed(scope):
            strides[variable] = stride
            stride *= len(self.states[variable])
        return strides

    def _step(self, kind: int, a: Factor, b: Factor, over: Variables, scope: Variables) -> Factor:
        cells = self.cells(scope)
        if self._free[cells]:
            out = Factor(scope, self._free[cells].pop())
        else:
            out = Factor(scope, self._slots)
            self._slots += cells
        strides = [self._strides(factor.scope) for factor in (a, b, out)]
        axes: list[list[int]] = []
        for variable in over:
            size, steps = len(self.states[variable]), [s.get(variable, 0) for s in strides]
            if axes and axes[-1][1:] == [size * step for step in steps]:
                axes[-1] = [axes[-1][0] * size, *steps]  # The two loops run as one.
            elif size > 1:
                axes.append([size, *steps])
        axes = axes or [[1, 0, 0, 0]]
        self._steps += [kind, len(axes), a.slot, b.slot, out.slot, cells]
        for axis in axes:
            self._steps += axis
        self._operations += self.cells(over)
        return out

    def read(self, variable: Variable, evidence: Mapping[Variable, int]) -> Factor:
        """A variable's conditional table, at the codes that `evidence` gives."""
        family = self.structure.dag._family(variable)
        first = self.structure.layout.offsets[self.structure.index[variable]]
        first += sum(evidence.get(v, 0) * stride for v, stride in self._strides(family).items())
        scope = tuple(v for v in family if v not in evidence)
        return self._step(READ, Factor(family, first), ONE, scope, scope)

    def multiply(self, a: Factor, b: Factor, scope: Variables) -> Factor:
        """The product, summed over the variables outside `scope`."""
        over = tuple(dict.fromkeys((*scope, *a.scope, *b.scope)))
        return self._step(MULTIPLY, a, b, over, scope)

    def combine(self, factors: Sequence[Factor], scope: Variables) -> Factor:
        """As `multiply`, for any number of factors, which are used up."""
        *rest, last = sorted(factors or [ONE], key=lambda factor: self.cells(factor.scope))
        product = rest[0] if rest else ONE
        for factor in rest[1:]:
            before = product
            product = self.multiply(
                before, factor, tuple(dict.fromkeys(factor.scope + before.scope))
            )
            self.release(before, factor)
        result = self.multiply(product, last, scope)
        self.release(product, last)
        return result

    def release(self, *factors: Factor) -> None:
        for factor in factors:
            if factor != ONE:
                self._free[self.cells(factor.scope)].append(factor.slot)

    def write(self, factor: Factor, width: int) -> None:
        """Appends the factor to the results, with each row of `width` cells scaled to sum to 1."""
        cells = self.cells(factor.scope)
        self._steps += [WRITE, 0, factor.slot, width, self._out_cells, cells]
        self._out_cells += cells
        self._operations += cells

    def finish(self) -> Program:
        # A program too large to address is refused for its memory before it can run.
        steps = self._steps if self._slots + self._out_cells < 2**62 else []
        return Program(np.array(steps, np.int64), self._slots, self._out_cells, self._operations)

from hdfast._native.arrays import AnyArray, Floats, Integers

class Counter:
    def __init__(
        self,
        codes: list[AnyArray],
        cards: tuple[int, ...],
        axes: Integers,
        starts: Integers,
        offsets: Integers,
    ) -> None: ...
    def count(self, n_tables: int, weights: Floats | None, workers: int | None) -> Floats: ...
    def locate(self, table: int, workers: int | None) -> Integers: ...
    def sum_cells(self, n_tables: int, values: Floats, workers: int | None) -> Floats: ...

"""Loading a data file."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from hdfast.data.dataset import Dataset
from hdfast.data.states import as_states
from hdfast.graphs.names import Variable, distinct


def read(
    path: str | os.PathLike[str],
    states: Mapping[Variable, Any] | None = None,
    *,
    weights: Any = None,
    columns: Sequence[Variable] | None = None,
    workers: int | None = None,
) -> Dataset:
    """A UTF-8 CSV or TSV file with a header row, plain or compressed, as a `Dataset`.

    Labels stay text, and match declared states by their spelling. Empty cells, ``NA``, ``NaN``,
    ``N/A`` and ``?`` are missing unless declared as states. The options are those of `Dataset`.
    """
    from hdfast.io.text import read_text

    path = os.fspath(path)
    declared = as_states({} if states is None else states)
    wanted = None if columns is None else distinct(columns, "columns")
    if wanted is not None:
        declared = as_states({v: labels for v, labels in declared.items() if v in wanted})
    # Python's own error names the file and the cause, where Arrow's does not always.
    open(path, "rb").close()
    try:
        table = read_text(
            path, declared, wanted, weights if isinstance(weights, str) else None, workers
        )
        return Dataset(table, declared, weights=weights, columns=wanted, workers=workers)
    except ValueError as error:
        not_text = isinstance(error, UnicodeError) or "invalid UTF8" in str(error)
        cause = "the file is not UTF-8 text; save it as CSV in UTF-8" if not_text else error
        raise ValueError(f"{path}: {cause}") from None

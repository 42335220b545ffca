"""Names for the arrays that cross into C."""

from typing import Any, TypeAlias

import numpy as np

Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Integers: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
AnyArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]

"""The names of arrays in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = Any
"""An array in a backend's own library, on its device."""

type Floats = NDArray[np.float32]
type Integers = NDArray[np.signedinteger[Any]]
type Mask = NDArray[np.bool_]

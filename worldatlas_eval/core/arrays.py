"""Names for the kinds of array that cross module boundaries."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
# (H, W, 3) 8-bit RGB. Untyped elements, because OpenCV's stubs do not keep the dtype.
Image: TypeAlias = NDArray[Any]

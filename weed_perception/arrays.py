"""Names for the arrays that stages exchange."""

from typing import Any

from numpy.typing import NDArray

# OpenCV's stubs return arrays of no fixed type, so these document intent and do not enforce it.
Image = NDArray[Any]  # uint8: height x width x 3 in BGR order, or one channel
Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[Any]

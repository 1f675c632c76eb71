"""Telling a crop that was set out at even distances from one that was sown."""

import numpy as np

from belt_guidance.pose import Array


def regular_spacing_m(along_m: Array) -> float | None:
    """Return the distance between plants at those sorted places in a row, if it is regular."""
    gaps = np.diff(along_m)
    if len(gaps) < 4:
        return None
    spacing = float(np.sort(gaps)[len(gaps) // 2])
    return spacing if np.mean(np.abs(gaps - spacing) < 0.2 * spacing) >= 0.5 else None

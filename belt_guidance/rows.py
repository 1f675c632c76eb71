"""Sorting plants into rows and fitting them: afresh, or by carrying the last fit forward."""

from dataclasses import dataclass, replace

import numpy as np

from belt_guidance.fit import RowFit, fit_rows
from belt_guidance.pose import Array, Pose
from belt_guidance.search import MIN_ROW_GAP_M, Found
from belt_guidance.settings import BeltSettings
from belt_guidance.types import Belt, Plants

_PARALLEL_RAD = 0.002
_FANNED_RAD = 0.06
_BIN_M = 0.01
_PEAK_KERNEL = np.exp(-0.5 * (np.arange(-8, 9) * _BIN_M / 0.03) ** 2)
_MAX_ROWS = 9


@dataclass(frozen=True)
class Planting:
    """Plants, the row of each or -1, and the rows' fit."""

    plants: Plants
    members: Array
    fit: RowFit

    def belts(self) -> list[Belt]:
        """Return each row's line."""
        return [self.fit.line(shares)[0] for shares in np.eye(len(self.fit.offsets_m))]


def _trust(misses_m: Array, variances: Array) -> Array:
    """Nearly full within two standard deviations. The tail lets several plants reveal a bend."""
    trust: Array = 1 / (1 + (misses_m**2 / variances / 3.6**2) ** 2)
    return trust


def _score_trust(scores: Array) -> Array:
    """Full for a confident detection, and in proportion to the score below that."""
    trust: Array = np.minimum(scores / 0.6, 1)
    return trust


def fit_found(plants: Plants, found: Found, single_frame: bool, settings: BeltSettings) -> Planting:
    """Fit the rows that a search found."""
    inside = found.members >= 0
    frame = Pose(yaw_rad=found.belts[0].heading_rad)
    fan = _FANNED_RAD if single_frame else _PARALLEL_RAD
    scatter = settings.planting_error_m
    trust = _score_trust(plants.scores[inside])
    for _ in range(2):  # The second pass states its uncertainty with the scatter that was measured.
        fit = fit_rows(plants[inside], found.members[inside], trust, frame, scatter, fan, settings)
        scatter = fit.scatter_m
    return Planting(plants, found.members, fit)


def _row_offsets(offsets_m: Array, held_m: Array, gap_m: float) -> Array:
    """Return the held rows, then every other place where three plants or more line up."""
    low = offsets_m.min() - 0.2
    bins = ((offsets_m - low) / _BIN_M).astype(int)
    density = np.convolve(np.bincount(bins, minlength=bins.max() + 20), _PEAK_KERNEL, "same")
    places = low + (np.arange(len(density)) + 0.5) * _BIN_M
    rows = held_m.tolist()
    needed = max(2.2, 0.3 * density.max())
    density[(np.abs(places[:, None] - held_m) < gap_m).any(1)] = 0
    while density.max() > needed and len(rows) < _MAX_ROWS:
        rows.append(places[density.argmax()])
        density[np.abs(places - rows[-1]) < gap_m] = 0
    return np.array(rows)


def refit(
    plants: Plants, last: RowFit, step: Pose, held: list[int], settings: BeltSettings
) -> Planting | None:
    """Fit again after a step. The `held` rows become rows 0, 1, ..., or there is no fit."""
    if not len(plants):
        return None
    last = replace(last, frame=step.step_to(last.frame))
    offsets, variances = last.straightened(plants.points_m)
    gap = max(MIN_ROW_GAP_M, 0.6 * settings.row_spacing_m)
    rows = _row_offsets(offsets, last.offsets_m[held], gap)
    members = np.abs(offsets[:, None] - rows).argmin(1)
    misses = offsets - rows[members]
    trust = _trust(misses, last.scatter_m**2 + plants.errors_m**2 + variances)
    members[(trust < 0.08) | (np.abs(misses) > gap)] = -1
    inside = members >= 0
    present, members[inside] = np.unique(members[inside], return_inverse=True)
    if present[: len(held)].tolist() != list(range(len(held))):
        return None
    beside = np.abs(offsets - rows[0]) < 2 * gap
    beside &= np.abs(plants.points_m[:, 0]) < 3
    if (beside & ~inside).sum() > (beside & inside).sum() + 3:
        return None  # The row has dissolved into scatter, some of which would fit any line.
    heading = last.line(np.eye(len(last.offsets_m))[held[0]])[0].heading_rad
    fit = fit_rows(
        plants[inside],
        members[inside],
        trust[inside] * _score_trust(plants.scores[inside]),
        Pose(yaw_rad=heading),
        last.scatter_m,
        _PARALLEL_RAD,
        settings,
    )
    return Planting(plants, members, fit)

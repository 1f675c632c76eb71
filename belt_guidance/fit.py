"""Fitting parallel rows, with an uncertainty that allows for bends and for odometry's drift.

In a frame along the rows, row j is y = a_j + b x + c (x^2 + y^2) / 2, which makes concentric
circles, plus changes of curvature and kinks from drift that set in at fixed distances from the
trolley. A straight line is by far the most precise fit where it is true, and several degrees wrong
where it is not. So the same terms are fitted under several priors, from straight to winding, and
averaged by how well each explains the plants.
"""

import math
from dataclasses import dataclass

import numpy as np

from belt_guidance.pose import Array, Pose
from belt_guidance.settings import BeltSettings
from belt_guidance.types import Belt, Plants

_KNOTS_M = np.array([0.0, 1.2, 2.6, 4.2, 6.0])
_SIDES = np.repeat([-1.0, 1.0], len(_KNOTS_M))
_SHAPE_TERMS = 2 + 2 * len(_SIDES)

# One hypothesis a row: its probability; the spread of curvature, and of its change at each knot, as
# shares of the tightest bend; and the spread of odometry's heading drift at each knot in radians.
_HYPOTHESES = np.array(
    [
        [0.55, 0.01, 0.005, 0.0012],
        [0.05, 0.05, 0.02, 0.008],
        [0.20, 0.8, 0.03, 0.0012],
        [0.20, 0.8, 0.45, 0.003],
    ]
)
_PRIOR_PLANTS = 6.0  # The planting error setting counts for this many plants.
_FLOOR = np.diag([0.002, 0.0007]) ** 2  # What no number of plants averages away: metres, radians.


def shape_terms(points_m: Array) -> Array:
    """Return each point's factors for slope, curvature, changes of curvature and kinks."""
    x, y = points_m.T
    past = np.maximum(x[:, None] * _SIDES - np.tile(_KNOTS_M, 2), 0)
    return np.column_stack([x, (x * x + y * y) / 2, past * past / 2, past])


@dataclass(frozen=True)
class RowFit:
    """Fitted rows in `frame`. Parameters are the shape terms, then offsets, then own slopes."""

    frame: Pose
    mean: Array
    covariance: Array
    scatter_m: float  # How far plants stand from their row.

    @property
    def offsets_m(self) -> Array:
        """Each row's a_j."""
        return self.mean[_SHAPE_TERMS : (_SHAPE_TERMS + len(self.mean)) // 2]

    def straightened(self, points_m: Array) -> tuple[Array, Array]:
        """Return the a_j of a row through each point, and that figure's variance."""
        local = self.frame.from_parent(points_m)
        terms = shape_terms(local)
        shape = np.s_[:_SHAPE_TERMS]
        # What is uncertain is a plant's place relative to the others, so measure from their mean.
        relative = terms - terms.mean(0)
        variances = ((relative @ self.covariance[shape, shape]) * relative).sum(1)
        return local[:, 1] - terms @ self.mean[shape], variances

    def line(self, shares: Array) -> tuple[Belt, Array]:
        """Return a weighted mean of the rows, and the covariance of its offset and heading."""
        picks = np.zeros((2, len(self.mean)))
        picks[0, _SHAPE_TERMS : _SHAPE_TERMS + len(shares)] = shares
        picks[1, 0], picks[1, _SHAPE_TERMS + len(shares) :] = 1, shares
        (offset, slope), bend = picks @ self.mean, float(self.mean[1])
        offset += bend * offset**2 / 2
        bend /= 1 - bend * offset
        touching = self.frame.then(Pose(0.0, float(offset), math.atan(slope)))
        back = -touching.x_m / math.cos(touching.yaw_rad)
        crossing = touching.then(Pose(back, bend * back**2 / 2, bend * back))
        return Belt(
            crossing.y_m, crossing.yaw_rad, bend
        ), picks @ self.covariance @ picks.T + _FLOOR


def _prior_spreads(rows: int, fan_rad: float, settings: BeltSettings) -> Array:
    spreads = np.ones((len(_HYPOTHESES), _SHAPE_TERMS + 2 * rows))
    spreads[:, 0] = 0.5
    spreads[:, 1] = _HYPOTHESES[:, 1] / settings.min_radius_m
    spreads[:, 2 : 2 + len(_SIDES)] = _HYPOTHESES[:, 2:3] / settings.min_radius_m
    spreads[:, 2 + len(_SIDES) : _SHAPE_TERMS] = _HYPOTHESES[:, 3:4]
    spreads[:, _SHAPE_TERMS : _SHAPE_TERMS + rows] = 5.0
    spreads[:, _SHAPE_TERMS + rows :] = fan_rad
    return spreads


def fit_rows(
    plants: Plants,
    members: Array,
    trust: Array,
    frame: Pose,
    scatter_m: float,
    fan_rad: float,
    settings: BeltSettings,
) -> RowFit:
    """Fit plants that belong to rows 0, 1, ..., each weighed by its trust from 0 to 1.

    `frame` lies roughly along the rows, and `fan_rad` is how far from parallel they may be.
    """
    local = frame.from_parent(plants.points_m)
    rows = int(members.max()) + 1
    own = members[:, None] == np.arange(rows)
    weights = trust / (scatter_m**2 + plants.errors_m**2)
    design = np.hstack([shape_terms(local), own, own * local[:, :1]])
    weighted = design.T * weights
    information, pull = weighted @ design, weighted @ local[:, 1]

    spreads = _prior_spreads(rows, fan_rad, settings)
    scale = spreads[:, :, None] * spreads[:, None, :]
    precision = information * scale + np.eye(len(pull))
    covariances = np.linalg.inv(precision) * scale
    means = covariances @ pull
    odds = np.log(_HYPOTHESES[:, 0]) + (means @ pull - np.linalg.slogdet(precision)[1]) / 2
    shares = np.exp(odds - odds.max())
    shares /= shares.sum()
    mean = shares @ means
    apart = means - mean
    within = (shares[:, None, None] * covariances).sum(0)

    # Fitting uses up some of the plants' freedom to stray, so fewer of them measure the scatter.
    say = weights * scatter_m**2
    misses = local[:, 1] - design @ mean
    freedom = max(say.sum() - (within * information).sum(), 0.0)
    squares = _PRIOR_PLANTS * settings.planting_error_m**2 + (say * say / trust) @ misses**2
    scatter = math.sqrt(squares / (_PRIOR_PLANTS + freedom))
    return RowFit(frame, mean, within + (apart.T * shares) @ apart, scatter)

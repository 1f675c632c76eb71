"""Recognising things on the ground from one frame to the next."""

import numpy as np
from scipy.spatial import KDTree

from belt_guidance.pose import Array, Pose


def match_points(
    seen_m: Array, seen_reach_m: Array, known_m: Array, known_reach_m: Array
) -> tuple[Array, Array]:
    """Pair each seen point with the nearest known one, if either has the other within its reach.

    Returns, for each seen point, the known point's index or -1, and whether it is the nearest of
    those that chose that known point. The others are pieces of the same thing.
    """
    partners = np.full(len(seen_m), -1)
    nearest = np.zeros(len(seen_m), bool)
    if len(seen_m) and len(known_m):
        distances, found = KDTree(known_m).query(seen_m)
        close = distances <= np.maximum(seen_reach_m, known_reach_m[found])
        partners[close] = found[close]
        least = np.full(len(known_m), np.inf)
        np.minimum.at(least, found[close], distances[close])
        nearest = close & (distances == least[found])
    return partners, nearest


def inside_convex(points_m: Array, corners_m: Array) -> Array:
    """Tell which points lie in a convex polygon."""
    edges = np.concatenate([corners_m[1:], corners_m[:1]]) - corners_m
    normals = edges[:, ::-1] * (1, -1)
    sides = points_m @ normals.T > (corners_m * normals).sum(1)
    inside: Array = sides.all(1) | ~sides.any(1)
    return inside


def is_only_look(last: Pose | None, pose: Pose, view_m: Array) -> bool:
    """Tell whether a frame's finds must stand alone: it is the first, or frames are far apart."""
    return last is None or last.step_to(pose).distance_m > float(np.ptp(view_m[:, 0])) / 3

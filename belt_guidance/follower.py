"""An example row follower: pure pursuit of the guidance line, with the rules for stopping."""

import math

LOOK_AHEAD_M = 0.6
SILENCE_S = 0.25


class Follower:
    """Feed it `belt/state` and `belt/line`; ask it for a speed and a turn rate."""

    def __init__(self, speed_m_per_s: float) -> None:
        self.speed_m_per_s = speed_m_per_s
        self.armed = True
        self._state = ("", -math.inf)
        self._goal: tuple[float, float, float] | None = None

    def on_state(self, state: str, now_s: float) -> None:
        """Take in a state. After a row's end, another row must not set the trolley going."""
        if state == "row_end" and self._state[0] != "row_end":
            self.armed = False
        self._state = (state, now_s)

    def on_line(self, points_m: list[tuple[float, float]], now_s: float) -> None:
        """Take in the line's points in the base frame; none if guidance is invalid."""
        goal = min(points_m, key=lambda point: abs(point[0] - LOOK_AHEAD_M), default=None)
        self._goal = None if goal is None else (*goal, now_s)

    def command(self, now_s: float) -> tuple[float, float]:
        """Return metres a second forward and radians a second to the left."""
        state, state_s = self._state
        if not self.armed or self._goal is None or state not in ("tracking", "coasting"):
            return 0.0, 0.0
        x, y, line_s = self._goal
        if now_s - min(state_s, line_s) > SILENCE_S:
            return 0.0, 0.0
        return self.speed_m_per_s, self.speed_m_per_s * 2 * y / (x * x + y * y)

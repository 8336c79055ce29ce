"""How much of a run's steps or minutes is used, and how long a run with neither goes on."""

import math
import time
from collections import deque
from dataclasses import dataclass

from gmapkit.training.settings import Settings

FIRST_HORIZON, UNCHECKED_STEPS = 1000, 4000


@dataclass
class Position:
    """Where a run stands; a checkpoint stores it."""

    step: int = 0
    fraction: float = 0.0
    seconds: float = 0.0
    """Spent by all the commands that worked on the run, reading the data included."""
    closing_seconds: float = 0.0
    """About what the last validation and save will take."""
    best_score: float | None = None
    best_step: int = 0
    horizon: int = FIRST_HORIZON
    """The step at which a run with no budget ends, unless it gains before then."""
    score_to_beat: float | None = None

    def __post_init__(self) -> None:
        counts = (self.step, self.best_step, self.horizon)
        if not (
            all(isinstance(count, int) and 0 <= count < 2**63 for count in counts)
            and 0 <= self.fraction <= 1
            and 0 <= self.seconds + self.closing_seconds < math.inf
            and all(math.isfinite(score or 0) for score in (self.best_score, self.score_to_beat))
        ):
            raise ValueError(f"no run stands at {self}")

    def extend_if_gaining(self, score: float, min_gain: float) -> None:
        """Allow as many steps again as it took to reach a clearly better score."""
        if self.score_to_beat is None or score < self.score_to_beat:
            self.score_to_beat, self.horizon = score - min_gain, max(self.horizon, 2 * self.step)


class Budget:
    """Spreads the rest of the schedule over the steps left, or over the time until closing.

    Minutes count from `started`, a `time.monotonic`.
    """

    def __init__(self, settings: Settings, position: Position, started: float) -> None:
        self._settings, self._position = settings, position
        self._begun = time.monotonic()
        self._end = started + 60 * (settings.minutes or 0) - position.closing_seconds
        self._first_fraction = position.fraction
        self._recent = deque([self._begun] * 3, maxlen=3)

    def fraction(self, steps_done: int) -> float:
        """The share used, which is 1 once another step like the last would not fit."""
        if self._settings.minutes is None:
            steps = self._position.horizon if self._settings.steps is None else self._settings.steps
            return min(steps_done / steps, 1.0) if steps else 1.0
        now = time.monotonic()
        self._recent.append(now)
        # The shorter of two steps, since one may have compiled, validated or saved.
        earlier, previous, _ = self._recent
        if now + min(now - previous, previous - earlier) >= self._end:
            return 1.0
        share = (now - self._begun) / (self._end - self._begun)
        return self._first_fraction + (1 - self._first_fraction) * share

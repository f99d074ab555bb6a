"""The scale on which a numeric target is fitted: its range is -1 to 1, after a logarithm if that helps."""

from dataclasses import dataclass, replace

import numpy as np

from cellsvm.arrays import Doubles

SKEWED = 1.0
LOG_MARGIN = 0.1  # the logarithm's pole lies this share of the shorter half beyond the data


@dataclass(frozen=True)
class TargetScale:
    centre: float = 0.0
    half_range: float = 1.0
    pole: float | None = None  # with one, what is fitted is side * log(side * (target - pole))
    side: float = 1.0

    def inward(self, target: Doubles) -> Doubles:
        if self.pole is None:
            return (target - self.centre) / self.half_range
        logged = self.side * np.log(np.maximum(self.side * (target - self.pole), 1e-300))
        return np.clip((logged - self.centre) / self.half_range, -2, 2)

    def outward(self, scores: Doubles, stretch: float = 1.0) -> Doubles:
        """`stretch` makes up for the mean of a logarithm being too low."""
        if self.pole is None:
            return scores * self.half_range + self.centre
        logged = np.clip(scores, -2, 2) * self.half_range + self.centre
        return self.pole + self.side * stretch * np.exp(self.side * logged)

    def best_stretch(self, scores: Doubles, target: Doubles, weight: Doubles) -> float:
        if self.pole is None or not len(target):
            return 1.0
        return float((weight @ (target - self.pole)) / (weight @ (self.outward(scores) - self.pole)))


def _spanning(scale: TargetScale, values: Doubles) -> TargetScale:
    low, high = float(values.min()) / 2, float(values.max()) / 2
    return replace(scale, centre=low + high, half_range=high - low or 1.0)


def linear_scale(target: Doubles) -> TargetScale:
    return _spanning(TargetScale(), target)


def log_scale(target: Doubles) -> TargetScale | None:
    """None unless the target is skewed."""
    centred = linear_scale(target).inward(target)
    centred -= centred.mean()
    skew = np.mean(centred**3) / max(np.mean(centred**2) ** 1.5, 1e-300)
    side = float(np.sign(skew))
    end = float(target.min() if side > 0 else target.max())
    if abs(skew) < SKEWED:
        return None
    pole = end - LOG_MARGIN * (float(np.median(target[target != end])) - end)
    return (
        None
        if pole == end
        else _spanning(TargetScale(pole=pole, side=side), side * np.log(side * (target - pole)))
    )

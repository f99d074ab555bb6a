"""The scale on which a numeric target is fitted: its range is -1 to 1, after a logarithm if that helps."""

from dataclasses import dataclass, replace

import numpy as np

from cellsvm.core.arrays import Doubles

SKEWED = 1.0
LOG_MARGIN = 0.1  # the logarithm's pole lies this share of the shorter half beyond the data
LOG_REACH = 0.4  # how far past the data a logarithm is believed: exp would blow up a stray row's score
FEWEST_TO_FENCE = 20
TAIL, FENCE = 0.01, 5  # a target is wild if it lies this many times the span between the tails beyond them


@dataclass(frozen=True)
class TargetScale:
    centre: float = 0.0
    half_range: float = 1.0
    pole: float | None = None  # with one, what is fitted is side * log(side * (target - pole))
    side: float = 1.0
    clips: bool = False  # whether targets beyond the range are fitted as if they were at its end

    def inward(self, target: Doubles) -> Doubles:
        if self.pole is None:
            spanned = (target - self.centre) / self.half_range
            return np.clip(spanned, -1, 1) if self.clips else spanned
        logged = self.side * np.log(np.maximum(self.side * (target - self.pole), 1e-300))
        return np.clip((logged - self.centre) / self.half_range, -2, 2)

    def outward(self, scores: Doubles, stretch: float = 1.0) -> Doubles:
        """`stretch` makes up for the mean of a logarithm being too low."""
        if self.pole is None:
            return scores * self.half_range + self.centre
        outermost = 1 + LOG_REACH / self.half_range
        away = np.minimum(np.maximum(self.side * scores, -2), outermost)  # from the pole
        return self.pole + self.side * stretch * np.exp(away * self.half_range + self.side * self.centre)

    def best_stretch(self, scores: Doubles, target: Doubles, weight: Doubles) -> float:
        if self.pole is None or not len(target):
            return 1.0
        return float((weight @ (target - self.pole)) / (weight @ (self.outward(scores) - self.pole)))


def _spanning(scale: TargetScale, values: Doubles) -> TargetScale:
    low, high = float(values.min()) / 2, float(values.max()) / 2
    return replace(scale, centre=low + high, half_range=high - low or 1.0)


def linear_scale(target: Doubles) -> TargetScale:
    return _spanning(TargetScale(), target)


def fenced_scale(target: Doubles, levels: tuple[float, ...]) -> TargetScale:
    """For losses that ask only which side of the fit a wild target is on. Its size would dwarf `tol`."""
    tail = min([TAIL, *(min(level, 1 - level) / 2 for level in levels)])
    low, high = np.quantile(target, tail, method="higher"), np.quantile(target, 1 - tail, method="lower")
    fenced = np.clip(target, low - FENCE * (high - low), high + FENCE * (high - low))
    if len(target) < FEWEST_TO_FENCE or high <= low or (fenced == target).all():
        return linear_scale(target)
    return _spanning(TargetScale(clips=True), fenced)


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
    if pole == end:
        return None
    return _spanning(TargetScale(pole=pole, side=side), side * np.log(side * (target - pole)))

"""The table of losses. Each is a price on a residual above the fit and one on a residual below it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from cellsvm.core.arrays import Doubles

Loss = Literal["hinge", "squared", "epsilon", "pinball", "expectile", "one_class"]
Headline = Literal["error", "rmse", "pinball", "expectile", "false_alarm_rate"]
Prices = tuple[Doubles, Doubles]  # above and below, each [outputs, points]


def _alike(weights: Doubles, y: Doubles, levels: Doubles) -> Prices:
    return weights, weights


def _by_side(weights: Doubles, y: Doubles, levels: Doubles) -> Prices:
    return weights * (y > 0), weights * (y < 0)


def _by_level(weights: Doubles, y: Doubles, levels: Doubles) -> Prices:
    return levels * weights, (1 - levels) * weights


@dataclass(frozen=True)
class LossRule:
    prices: Callable[[Doubles, Doubles, Doubles], Prices]
    headline: Headline  # what the report validates by; with classes it is always the error
    is_quadratic: bool = False  # whether the price is on the residual's square, or on its size
    is_centred: bool = True  # whether a cell's mean target is its intercept


LOSSES: dict[Loss, LossRule] = {
    "hinge": LossRule(_by_side, "error", is_centred=False),
    "squared": LossRule(_alike, "rmse", is_quadratic=True),
    "epsilon": LossRule(_alike, "rmse"),
    "pinball": LossRule(_by_level, "pinball"),
    "expectile": LossRule(_by_level, "expectile", is_quadratic=True),
    "one_class": LossRule(_by_side, "false_alarm_rate", is_centred=False),
}

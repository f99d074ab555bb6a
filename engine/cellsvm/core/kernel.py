"""A kernel with its parameter."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from cellsvm.core.arrays import Doubles, Floats
from cellsvm.core.checks import require
from cellsvm_schema.config import MAX_DEGREE, POLYNOMIAL_KERNELS, KernelName

KernelFunction = Callable[[Any, Any], Any]  # two arrays of rows to the matrix of their kernel values
LARGEST_PRICE = 1e30
LARGEST_VALUE = 1e200  # of a polynomial kernel, so that sums stay finite


@dataclass(frozen=True)
class Kernel:
    name: KernelName | Literal["product", "callable", "sigmoid"]  # only imported models have the sigmoid
    gamma: float = 1.0
    function: Annotated[KernelFunction | None, Field(exclude=True)] = None  # never stored
    degree: int = 1
    coef0: float = 1.0
    prices: tuple[float, ...] = ()  # the product kernel's distance between two values of each last feature

    @cached_property
    def price_list(self) -> Floats:
        return np.array(self.prices, np.float32)

    @property
    def is_polynomial(self) -> bool:
        """Whether it is (gamma x.z + coef0)^degree, as the linear kernel is too."""
        return self.name in POLYNOMIAL_KERNELS

    @property
    def is_radial(self) -> bool:
        return self.name in ("gaussian", "laplace", "matern")

    @cached_property
    def decays(self) -> bool:
        """Whether it falls from 1 with some distance."""
        return self.is_radial or self.name == "product"

    def over(self, distance: float) -> "Kernel":
        """This kernel with gamma read as relative to a typical distance."""
        power = {"gaussian": 2, "callable": 0}.get(self.name, 1)
        return replace(self, gamma=self.gamma / distance**power)

    def check(self) -> None:
        require(math.isfinite(self.gamma) and (self.gamma >= 0 or not self.decays), "kernel")
        require(all(0 <= price < LARGEST_PRICE for price in self.prices), "kernel")
        require(math.isfinite(self.coef0) and 0 <= self.degree <= MAX_DEGREE, "kernel")


def polynomial(kernel: Kernel, products: Doubles) -> Doubles:
    bound = LARGEST_VALUE ** (1 / max(kernel.degree, 1))
    base = np.clip(kernel.gamma * products + kernel.coef0, -bound, bound)
    values = base if kernel.degree else np.ones_like(base)
    for _ in range(kernel.degree - 1):
        values = values * base
    return values

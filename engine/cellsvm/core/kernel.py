"""A kernel with its parameter."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from cellsvm_schema.config import PRODUCT_KERNELS, KernelName

KernelFunction = Callable[[Any, Any], Any]  # two arrays of rows to the matrix of their kernel values


@dataclass(frozen=True)
class Kernel:
    name: KernelName | Literal["callable", "sigmoid"]  # tanh(gamma x.z + coef0), only in imported models
    gamma: float = 1.0
    function: Annotated[KernelFunction | None, Field(exclude=True)] = None  # never stored
    degree: int = 1
    coef0: float = 1.0

    @property
    def is_polynomial(self) -> bool:
        """Whether it is (gamma x.z + coef0)^degree, as the linear kernel is too."""
        return self.name in PRODUCT_KERNELS

    @property
    def is_radial(self) -> bool:
        return self.name in ("gaussian", "laplace", "matern")

    def over(self, distance: float) -> "Kernel":
        """This kernel with gamma read as relative to a typical distance."""
        power = {"gaussian": 2, "callable": 0}.get(self.name, 1)
        return replace(self, gamma=self.gamma / distance**power)

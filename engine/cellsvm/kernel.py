"""A kernel with its parameter."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from cellsvm_schema.config import KernelName

KernelFunction = Callable[[Any, Any], Any]  # two arrays of rows to the matrix of their kernel values


@dataclass(frozen=True)
class Kernel:
    name: KernelName | Literal["callable"]
    gamma: float = 1.0
    function: Annotated[KernelFunction | None, Field(exclude=True)] = None  # never stored

    def over(self, distance: float) -> "Kernel":
        """This kernel with gamma read as relative to a typical distance."""
        power = {"gaussian": 2, "callable": 0}.get(self.name, 1)
        return Kernel(self.name, self.gamma / distance**power, self.function)

"""The outputs that a model file can hold."""

from typing import Annotated

from pydantic import Field

from cellsvm.outputs.classes import ClassOutputs
from cellsvm.outputs.numbers import NumberOutputs
from cellsvm.outputs.unsupervised import ClusterOutputs, NoveltyOutputs
from cellsvm.outputs.votes import VoteOutputs
from cellsvm_schema.config import WITH_CLASSES, Scenario

Outputs = Annotated[
    ClassOutputs | NumberOutputs | NoveltyOutputs | ClusterOutputs | VoteOutputs, Field(discriminator="kind")
]


def suits(outputs: Outputs, scenario: Scenario) -> bool:
    if scenario in WITH_CLASSES:
        return isinstance(outputs, ClassOutputs | VoteOutputs)
    unsupervised = {"one_class": NoveltyOutputs, "clustering": ClusterOutputs}
    return isinstance(outputs, unsupervised.get(scenario, NumberOutputs))

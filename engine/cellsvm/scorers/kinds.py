"""The scorers that a model file can hold. Outside this package, each is only a `Scorer`."""

from typing import Annotated

from pydantic import Field, GetPydanticSchema

from cellsvm.scorers.blend import Blend
from cellsvm.scorers.clusters import Clusters
from cellsvm.scorers.expansion import Expansion
from cellsvm.scorers.feature_lines import FeatureLines
from cellsvm.scorers.flat_machine import FlatMachine
from cellsvm.scorers.scorer import Scorer

_Kinds = Annotated[Blend | Expansion | FlatMachine | FeatureLines | Clusters, Field(discriminator="kind")]
StoredScorer = Annotated[Scorer, GetPydanticSchema(lambda _, handler: handler.generate_schema(_Kinds))]

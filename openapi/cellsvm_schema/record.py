"""The bases of the models that travel as JSON. The docstring under a field is its description."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class StrictRecord(Record):
    """Refuses a field that it does not know, so that a misspelt option is never ignored."""

    model_config = ConfigDict(extra="forbid")

"""Options as they arrive in forms and queries, where every value is text."""

from typing import Any

import orjson
from fastapi import UploadFile
from pydantic import field_validator

from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.resources import PredictOptions, TrainingSpec


class ReadFields(ReadOptions):
    @field_validator("types", "config", mode="before", check_fields=False)
    @classmethod
    def _decode_json(cls, value: Any) -> Any:
        try:
            return orjson.loads(value) if isinstance(value, str) else value
        except orjson.JSONDecodeError as error:
            raise ValueError(f"Input should be a JSON object ({error})") from None


class TrainForm(ReadFields, TrainingSpec):
    """Training options go in `config`, as one JSON object."""

    file: UploadFile

    @property
    def spec(self) -> TrainingSpec:
        return TrainingSpec(**{name: getattr(self, name) for name in TrainingSpec.model_fields})


class PredictQuery(ReadFields, PredictOptions):
    @field_validator("outputs", mode="before")
    @classmethod
    def _split_at_commas(cls, values: list[str]) -> list[str]:
        return [output.strip() for value in values for output in value.split(",") if output]

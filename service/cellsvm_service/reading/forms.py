"""Options as they arrive in forms and queries, where every value is text."""

from functools import lru_cache
from typing import Any

import orjson
from fastapi import HTTPException, UploadFile
from pydantic import BaseModel, field_validator, model_validator
from starlette.datastructures import QueryParams

from cellsvm_schema.names import Name
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.resources import PredictOptions, RetrainSpec, TrainingSpec
from cellsvm_service.edge.repeats import refuse_repeated_keys


class ReadFields(ReadOptions):
    @field_validator("types", "config", "costs", mode="before", check_fields=False)
    @classmethod
    def _decode_json(cls, value: Any) -> Any:
        if isinstance(value, list) and len(value) == 1:  # FastAPI's reading of a field that may be a list
            (value,) = value
        if not isinstance(value, str):
            return value
        refuse_repeated_keys(value)
        try:
            return orjson.loads(value)
        except orjson.JSONDecodeError as error:
            raise ValueError(f"Input should be a JSON object ({error})") from None


class TrainForm(ReadFields, TrainingSpec):
    """Training options go in `config`, as one JSON object."""

    file: UploadFile

    @model_validator(mode="before")
    @classmethod
    def _require_file(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if isinstance(fields.get("file", ""), str):
            raise ValueError("Send a multipart form with the table in `file`, as in curl -F file=@rows.csv")
        return fields

    @property
    def spec(self) -> TrainingSpec:
        return TrainingSpec(**{name: getattr(self, name) for name in TrainingSpec.model_fields})


class RetrainForm(ReadFields, RetrainSpec):
    file: UploadFile | None = None


class ModelForm(BaseModel, extra="forbid"):
    file: UploadFile
    name: Name | None


class PredictQuery(ReadFields, PredictOptions):
    @staticmethod
    @lru_cache(maxsize=64)
    def parse(query_string: bytes) -> "PredictQuery":
        """FastAPI's own parsing of a query takes longer than predicting a row."""
        query = QueryParams(query_string)
        lists = {
            key: [name.strip() for names in query.getlist(key) for name in names.split(",") if name]
            for key in ("outputs", "keep")
        }
        if "reasons" in lists["outputs"]:
            raise HTTPException(
                422, "outputs: reasons take long, so ask a prediction job for them, or `explain`."
            )
        return PredictQuery.model_validate({**query, **lists})

    @classmethod
    def openapi_parameters(cls) -> list[dict[str, Any]]:
        return [
            {"name": name, "in": "query", "description": schema.pop("description"), "schema": schema}
            for name, schema in cls.model_json_schema()["properties"].items()
        ]

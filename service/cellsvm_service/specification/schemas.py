"""Schemas in the forms that generators of clients understand."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from cellsvm_schema.inference import InferenceRequest
from cellsvm_schema.problem import Problem
from cellsvm_schema.reading import ReadOptions
from cellsvm_schema.resources import RetrainSpec, Rows

SCHEMAS = "#/components/schemas/"
_UNSEEN = (Problem, Rows, InferenceRequest, RetrainSpec)  # FastAPI neither parses nor writes these
BINARY = {"type": "string", "format": "binary"}


def reference_to(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": SCHEMAS + model.__name__}


def add_schemas(schemas: dict[str, Any]) -> None:
    _, found = models_json_schema(
        [(model, "validation") for model in _UNSEEN], ref_template=SCHEMAS + "{model}"
    )
    schemas |= found["$defs"]
    for name in ("HTTPValidationError", "ValidationError"):  # problem details take their place
        schemas.pop(name, None)
    form = schemas["TrainForm"]["properties"]
    form |= {name: _as_text_field(field) for name, field in form.items()}
    form["file"] = {**BINARY, "description": "The table."}
    shared = {name: field for name, field in form.items() if name in ("file", *ReadOptions.model_fields)}
    own = {"keep_rows": schemas["RetrainSpec"]["properties"]["keep_rows"]}
    schemas["RetrainForm"] = {"type": "object", "properties": shared | own, "required": ["file"]}
    for spec in (form, schemas["JobSpec"]["properties"]):
        spec["config"].pop("default", None)  # each option has its own


def fit_for_generators(operation: dict[str, Any]) -> None:
    for parameter in operation.get("parameters", ()):
        parameter["schema"] = _as_text_field(parameter["schema"])
    for response in operation["responses"].values():
        content = response.get("content", {})
        if "application/octet-stream" in content:
            content["application/octet-stream"] = {"schema": BINARY}
        if "text/event-stream" in content:  # `itemSchema` is not in this version of OpenAPI
            content["text/event-stream"] = {"schema": content["text/event-stream"]["itemSchema"]}


def _as_text_field(schema: dict[str, Any]) -> dict[str, Any]:
    """In a query or a form, null is said by leaving a field out, and a map travels as JSON."""
    kinds = [kind for kind in schema.get("anyOf", ()) if kind.get("type") != "null"]
    if len(kinds) == 1:
        schema = {key: value for key, value in schema.items() if key != "anyOf"} | kinds[0]
    elif kinds:
        schema = schema | {"anyOf": kinds}
    if not any(kind.get("type") == "object" for kind in schema.get("anyOf", [schema])):
        return schema
    about = {key: schema[key] for key in ("title", "description") if key in schema}
    return about | {"type": "string", "contentMediaType": "application/json", "contentSchema": schema}

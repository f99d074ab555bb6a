"""The OpenAPI document: what FastAPI finds in the routes, completed with what it cannot see."""

from typing import Any

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from cellsvm_service.edge.rules import rule_of
from cellsvm_service.specification.errors import ERRORS, errors_of
from cellsvm_service.specification.examples import add_examples
from cellsvm_service.specification.schemas import add_schemas, fit_for_generators

_PARAMETERS = {
    "job_id": "A job's id.",
    "dataset_id": "A data set's id.",
    "name": "A model's name, without a version.",
    "version": "A version's number, or an alias.",
    "alias": "Letters, digits, `-` and `_`, and not digits alone.",
}


def complete(document: dict[str, Any], app: FastAPI) -> None:
    components = document["components"]
    components["securitySchemes"] = {"apiKey": {"type": "http", "scheme": "bearer"}}
    components["responses"] = ERRORS
    document["security"] = [{"apiKey": []}, {}]
    add_schemas(components["schemas"])
    rules = {
        (route.path_format, method.lower()): rule_of(route)
        for route in iter_route_contexts(app.routes)
        for method in route.methods or ()
    }
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            rule = rules[path, method]
            if rule.role == "anyone":
                operation["security"] = []
            for parameter in operation.get("parameters", ()):
                if parameter["name"] in _PARAMETERS:
                    parameter.setdefault("description", _PARAMETERS[parameter["name"]])
            fit_for_generators(operation)
            add_examples(operation, components.setdefault("examples", {}))
            successes = {status: each for status, each in operation["responses"].items() if status < "300"}
            operation["responses"] = successes | errors_of(operation, rule)

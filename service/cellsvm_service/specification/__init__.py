"""The OpenAPI document: what FastAPI finds in the routes, completed with what it cannot see."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from cellsvm_schema.problem import MEDIA_TYPE, Problem
from cellsvm_service.edge.rules import Rule, rule_of
from cellsvm_service.specification.examples import add_examples
from cellsvm_service.specification.schemas import add_schemas, fit_for_generators, reference_to

# The cause, and an example of `detail`.
_CAUSES = {
    400: ("The request is not the JSON or the form that the route takes.", "The body is not a JSON object."),
    401: ("The API key is missing or wrong.", "The API key is missing or wrong."),
    403: (
        "The key does not reach this route, or the request's origin or host is not allowed.",
        "Requests from a web page of another origin are refused.",
    ),
    404: ("There is no such data set, job, model, version or alias.", "There is no model 'irises'."),
    406: (
        "`Accept` names no format that predictions come in.",
        "Predictions cannot be given as 'image/png'.",
    ),
    408: ("The body stopped arriving.", "The body stalled, or came slower than 8,192 bytes a second."),
    409: (
        "A job is not in a state that allows this, or a job or an alias still needs the thing.",
        "job_06516ac3e0f2b1a47c90d5e8 is running. Cancel it first.",
    ),
    413: ("The body or its table is past a limit.", "The body is larger than the limit of 256.0MiB."),
    422: (
        "The options or the rows cannot be used.",
        "config.fold: There is no such option (the nearest is folds).",
    ),
    429: (
        "Too many jobs, submissions or large batches.",
        "1,000 jobs are queued or running, which is the limit.",
    ),
    500: (
        "The store is damaged, or the service met a bug.",
        "The service met a bug. Its log has the details.",
    ),
    503: ("The queue or the workers are not there.", "The job queue is not answering. Try again shortly."),
    507: ("A disk is full.", "The temporary folder's disk is full."),
}
_RETRY_AFTER = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}
_MAY_CONFLICT = {
    *("create_job", "cancel_job", "get_result", "set_alias", "retrain", "promote", "rollback"),
    *("delete_job", "delete_dataset", "delete_model"),
}
_NEED_NO_QUEUE = {"predictions", "open inference protocol"}
_PARAMETERS = {
    "job_id": "A job's id.",
    "dataset_id": "A data set's id.",
    "name": "A model's name, without a version.",
    "version": "A version's number, or an alias.",
    "alias": "Letters, digits, `-` and `_`, and not digits alone.",
}


def _response(status: int) -> dict[str, Any]:
    cause, detail = _CAUSES[status]
    example = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    body = {"schema": reference_to(Problem), "example": example.model_dump(exclude_none=True)}
    headers = {"headers": _RETRY_AFTER} if status in (429, 503) else {}
    return {"description": cause, "content": {MEDIA_TYPE: body}, **headers}


ERRORS = {f"Error{status}": _response(status) for status in _CAUSES}


def errors_of(operation: dict[str, Any], rule: Rule) -> dict[str, Any]:
    name, has_body = operation["operationId"], "requestBody" in operation
    answers = operation["responses"].get("200", {}).get("content", {})
    is_possible = {
        400: has_body,
        401: rule.role != "anyone",
        403: True,
        404: "{" in rule.route or name == "create_job",
        406: "text/csv" in answers,
        408: has_body,
        409: name in _MAY_CONFLICT,
        413: has_body,
        422: has_body or bool(operation.get("parameters")),
        429: rule.is_submission or (has_body and rule.body == "rows"),
        500: True,
        503: name != "check_alive" and not _NEED_NO_QUEUE & set(operation.get("tags", ())),
        507: rule.is_submission or name in ("set_alias", "promote", "rollback"),
    }
    return {
        str(status): {"$ref": f"#/components/responses/Error{status}"}
        for status in _CAUSES
        if is_possible[status]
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

"""An example for each body and answer. They follow one model, of Fisher's irises."""

import json
from typing import Any

_DATASET, _JOB, _MODEL = (f"{kind}_06516ac3e0f2b1a47c90d5e8" for kind in ("dataset", "job", "model"))
_THEN = "2026-10-01T09:30:00Z"
_CLASSES = ["setosa", "versicolor", "virginica"]
_ROW = {"sepal_length": 5.1, "sepal_width": 3.5, "petal_length": 1.4, "petal_width": 0.2}
_CSV = ",".join([*_ROW, "species\n"]) + "5.1,3.5,1.4,0.2,setosa\n6.3,3.3,6.0,2.5,virginica\n"
_INPUTS = [{"name": name, "kind": "number", "used": True} for name in _ROW]
_TREATED = [column | {"treatment": "number"} for column in _INPUTS]
_TRAINING = {"target": "species", "name": "iris", "config": {"folds": 10}}
_VALIDATION = {"metric": "error", "estimate": 0.033, "low": 0.014, "high": 0.076, "rows": 150}
_SUMMARY = {
    "scenario": "classification",
    "rows": 150,
    "features": 4,
    "classes": _CLASSES,
    "loss": "squared",
    "kernel": "gaussian",
    "gamma": 0.1,
    "C": 10,
    "cells": 1,
    "support_vectors": 149,
    "validation": _VALIDATION | {"method": "cross-validation"},
}
_ALIAS = {"name": "iris", "alias": "live", "version": 1, "model": _MODEL, "moved": _THEN}
_COMPARISON = {
    "rows": 300,
    "metric": "error",
    "metrics": {"error": 0.03},
    "other_metrics": {"error": 0.07},
    "difference": {"estimate": -0.04, "low": -0.065, "high": -0.015},
    "verdict": "better",
}
_SHIFT = {"column": "petal_width", "distance": 0.93, "drifted": True, "gaps": 0, "training_gaps": 0}
_TENSOR = {"name": "predictions", "datatype": "BYTES"}

_BY_SCHEMA: dict[str, Any] = {
    "TrainForm": {"file": _CSV, **_TRAINING},
    "JobSpec": {"dataset": _DATASET, **_TRAINING},
    "PredictionSpec": {"kind": "predict", "dataset": _DATASET, "model": "iris", "outputs": ["probabilities"]},
    "Rows": {"rows": [_ROW | {"species": "setosa"}]},
    "Selection": {"costs": {"virginica": {"versicolor": 5}}},
    "AliasMove": {"version": 1},
    "InferenceRequest": {
        "inputs": [{"name": "x", "shape": [1, 4], "datatype": "FP64", "data": [*_ROW.values()]}]
    },
    "Dataset": {
        "id": _DATASET,
        "created": _THEN,
        "rows": 150,
        "columns": [
            *({"name": name, "kind": "number", "missing": 0} for name in _ROW),
            {"name": "species", "kind": "category", "missing": 0},
        ],
        "reading": {"format": "csv", "encoding": "utf-8", "header": True, "delimiter": ",", "decimal": "."},
    },
    "FirstRows": {"rows": [[*map(str, _ROW.values()), "setosa"]]},
    "Job": {
        "id": _JOB,
        "kind": "train",
        "status": "succeeded",
        "progress": 1,
        "model": _MODEL,
        "scenario": "classification",
        "dataset": _DATASET,
        "rows": 150,
        "target": "species",
        "name": "iris",
        "created": _THEN,
        "finished": _THEN,
    },
    "ModelInfo": {
        "id": _MODEL,
        "name": "iris",
        "version": 1,
        "created": _THEN,
        "scenario": "classification",
        "target": "species",
        "inputs": _TREATED,
        "classes": _CLASSES,
        "levels": None,
        "file_bytes": 24_000,
        "summary": _SUMMARY,
    },
    "InputSchema": {
        "model": _MODEL,
        "scenario": "classification",
        "inputs": _INPUTS,
        "classes": _CLASSES,
        "levels": None,
        "outputs": ["probabilities", "scores", "sets"],
    },
    "Example": {"row": _ROW, "categories": {}},
    "Report": {
        "summary": _SUMMARY,
        "columns": _TREATED,
        "rows_without_target": 0,
        "rows_without_weight": 0,
        "baselines": {"constant": 0.667, "linear": 0.16},
        "importances": dict(zip(_ROW, (0.06, 0.07, 0.46, 0.41), strict=True)),
    },
    "Predictions": {
        "model": _MODEL,
        "predictions": ["setosa"],
        "classes": _CLASSES,
        "probabilities": [[0.98, 0.01, 0.01]],
    },
    "Evaluation": {
        "model": _MODEL,
        "scenario": "classification",
        "rows": 30,
        "metrics": {"error": 0.033},
        "classes": _CLASSES,
        "confusion_matrix": [[10, 0, 0], [0, 9, 1], [0, 0, 10]],
    },
    "Explanation": {
        "model": _MODEL,
        "exact": True,
        "background_rows": 32,
        "explanations": [
            {
                "prediction": "setosa",
                "label": "setosa",
                "score": 1.0,
                "base": -0.3,
                "contributions": {
                    "petal_length": 0.7,
                    "petal_width": 0.5,
                    "sepal_width": 0.1,
                    "sepal_length": 0,
                },
                "influential_rows": [{"row": 18, "share": 0.04}],
            }
        ],
    },
    "NameInfo": {"name": "iris", "version": 1, "model": _MODEL, "aliases": {"live": 1}},
    "Alias": _ALIAS,
    "AliasChange": {"action": "rollback", "version": 1, "model": _MODEL, "moved": _THEN},
    "Comparison": _COMPARISON,
    "Promotion": {"promoted": True, "alias": _ALIAS, "comparison": _COMPARISON},
    "Drift": {"model": _MODEL, "rows": 500, "columns": [_SHIFT]},
    "RetrainSpec": {"dataset": _DATASET, "keep_rows": True},
    "RetrainForm": {"file": _CSV},
    "Worker": {
        "id": "4f1c9a27",
        "host": "trainer-1",
        "pid": 7,
        "version": "0.2.0",
        "started": _THEN,
        "threads": 8,
        "devices": [{"kind": "cpu", "name": "8 cores", "memory_bytes": 2**34}],
        "resident_bytes": 2**28,
    },
    "Health": {"status": "ready"},
    "InferenceResponse": {
        "model_name": "iris",
        "model_version": "1",
        "parameters": {"model_id": _MODEL, "warned_rows": 0},
        "outputs": [_TENSOR | {"shape": [1], "data": ["setosa"]}],
    },
    "ModelMetadata": {
        "name": "iris",
        "versions": ["1"],
        "platform": "cellsvm",
        "outputs": [_TENSOR | {"shape": [-1]}],
        "inputs": [{"name": name, "datatype": "FP64", "shape": [-1]} for name in _ROW],
    },
    "ServerMetadata": {"name": "cellsvm", "version": "0.2.0", "extensions": ["binary_tensor_data"]},
    "ServerHealth": {"live": True, "ready": True},
    "ModelHealth": {"name": "iris", "ready": True},
}
_BY_SCHEMA |= {f"Page_{name}_": {"items": [item], "next": None} for name, item in _BY_SCHEMA.items()}
_TEXT_BODIES: dict[str, Any] = {"text/csv": _CSV}
_TEXT_ANSWERS: dict[str, Any] = {
    "text/csv": '"prediction","warnings"\n"setosa",\n',
    "text/event-stream": {"data": json.dumps(_BY_SCHEMA["Job"])},
    "text/html": '<!doctype html>\n<html lang="en">...',
    "text/plain": "# TYPE cellsvm_workers gauge\ncellsvm_workers 1.0\n",
}
_IN_PATHS = {
    "ref": "iris",
    "name": "iris",
    "version": "1",
    "alias": "live",
    "job_id": _JOB,
    "dataset_id": _DATASET,
}


def add_examples(operation: dict[str, Any], shared: dict[str, Any]) -> None:
    """Those of JSON go into `shared`, and the operation refers to them."""
    for parameter in operation.get("parameters", ()):
        if parameter["in"] == "path" and parameter["name"] in _IN_PATHS:
            parameter["example"] = _IN_PATHS[parameter["name"]]
    parts = [(operation.get("requestBody", {}), _TEXT_BODIES)]
    parts += [(response, _TEXT_ANSWERS) for response in operation["responses"].values()]
    for part, texts in parts:
        for media_type, content in part.get("content", {}).items():
            kinds = content["schema"].get("anyOf", [content["schema"]])
            names = [
                name for kind in kinds if (name := kind.get("$ref", "").rpartition("/")[2]) in _BY_SCHEMA
            ]
            shared |= {name: {"value": _BY_SCHEMA[name]} for name in names}
            if names:
                content["examples"] = {name: {"$ref": f"#/components/examples/{name}"} for name in names}
            elif text := texts.get(media_type.partition(";")[0]):
                content["example"] = text

"""Prints the OpenAPI document: `python -m cellsvm_service.specification > openapi/openapi.json`."""

import json

from cellsvm_service.app import create_app
from cellsvm_worker.settings import Settings

if __name__ == "__main__":
    print(json.dumps(create_app(Settings()).openapi(), indent=2))

"""The Open Inference Protocol, version 2, with its binary tensor extension."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from cellsvm_schema.config import Fraction

V2_PREFIX = "/v2"
JSON_LENGTH_HEADER = "Inference-Header-Content-Length"
MAX_INPUTS = 50_000
MAX_OUTPUTS = 100

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64",
    "FP16", "FP32", "FP64", "BYTES",
]  # fmt: skip
Size = Annotated[int, Field(ge=0, strict=True)]


class _Part(BaseModel):
    """The protocol lets clients add parameters of their own, so unknown fields are ignored."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class InputParameters(_Part):
    binary_data_size: Size | None = None
    """The tensor is this many of the bytes that follow the JSON."""


class InputTensor(_Part):
    name: str
    """A column's. One tensor that holds all the columns may have any name."""
    shape: Annotated[list[Size], Field(min_length=1, max_length=2, fail_fast=True)]
    datatype: Datatype
    parameters: InputParameters | None = None
    data: SkipValidation[list[Any] | None] = None
    """Row after row, flat or nested."""


class OutputParameters(_Part):
    binary_data: bool | None = None


class WantedOutput(_Part):
    name: str
    parameters: OutputParameters | None = None


class RequestParameters(_Part):
    binary_data_output: bool = False
    coverage: Fraction = 0.9
    """The share of true values that intervals and sets are to hold."""
    zero_based: bool | None = None
    """Whether texts of index:value pairs count their features from 0, and not from 1."""


class InferenceRequest(_Part):
    id: str | None = None
    parameters: RequestParameters | None = None
    inputs: Annotated[list[InputTensor], Field(min_length=1, max_length=MAX_INPUTS, fail_fast=True)]
    outputs: Annotated[list[WantedOutput], Field(max_length=MAX_OUTPUTS, fail_fast=True)] | None = None
    """Unset: all that the model's metadata lists."""


class TensorMetadata(_Part):
    name: str
    datatype: Datatype
    shape: list[int]
    parameters: dict[str, str | int] | None = None
    """`classes` or `levels` name the columns, as a JSON list in a string."""


class OutputTensor(TensorMetadata):
    data: list[Any] | None = None
    """Absent where `parameters` has `binary_data_size`."""


class InferenceResponse(_Part):
    model_name: str
    model_version: str | None = None
    id: str | None = None
    parameters: dict[str, str | int]
    """`model_id`, and `warned_rows`: how many rows are unlike the training data."""
    outputs: list[OutputTensor]


class ModelMetadata(_Part):
    name: str
    versions: list[str]
    platform: str = "cellsvm"
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ServerMetadata(_Part):
    name: str
    version: str
    extensions: list[str]


class ServerHealth(_Part):
    live: bool = True
    ready: bool = True


class ModelHealth(_Part):
    name: str
    ready: bool = True

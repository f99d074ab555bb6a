"""A model file with a right checksum and wrong content is refused, or else predicts."""

import json
import warnings
from dataclasses import fields, is_dataclass

import numpy as np
import pytest
import safetensors.numpy

from cellsvm.core.arrays import pack, unpack
from cellsvm.errors import CellsvmError, ModelFileError
from cellsvm.features.scaling import Space
from cellsvm.model.importing import import_model
from cellsvm.outputs.writers import prediction_bytes


def forged(record, name, new):
    """Past the record's own checks, which must then refuse its file."""
    copy = object.__new__(type(record))
    for field in fields(record):
        object.__setattr__(copy, field.name, new if field.name == name else getattr(record, field.name))
    return copy


def spoilt(value):
    """Copies, each with one thing changed."""
    if isinstance(value, np.ndarray) and value.size:
        yield from (value[:-1], value[..., :-1], np.concatenate([value, value]), value[None])
        for bad in {"f": (np.nan, 3e38), "i": (-(10**9), 10**9, 0)}.get(value.dtype.kind, ()):
            yield np.concatenate([value.flat[:-1], [bad]]).astype(value.dtype).reshape(value.shape)
    elif type(value) in (int, float):
        yield from (type(value)(-7), type(value)(10**9))
    elif isinstance(value, list | tuple) and value:
        yield from (value[:-1], value + value[-1:])
        yield from (type(value)([changed, *value[1:]]) for changed in spoilt(value[0]))
    elif isinstance(value, dict) and value:
        yield {**value, next(iter(value)): 10**9}
    elif is_dataclass(value):
        for field in fields(value):
            yield from (forged(value, field.name, new) for new in spoilt(getattr(value, field.name)))


def test_a_sound_file_is_the_same_model(any_model):
    assert import_model(content := any_model.to_bytes()).to_bytes() == content


@pytest.mark.parametrize(
    "name", ["dag", "cells", "votes", "roc", "quantile", "guaranteed", "clustering", "lines"]
)
def test_no_single_change_gets_past_the_checks_and_breaks_prediction(trained, fresh, name):
    refused = 0
    for changed in spoilt(trained(name)):
        try:
            with warnings.catch_warnings(action="ignore"):
                model = import_model(changed.to_bytes())
                answer = model.predict(fresh[:20], model.outputs.extras)
        except CellsvmError:
            refused += 1
        else:
            assert prediction_bytes([answer], "csv").count(b"\n") == 21
    assert refused > 50


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04", b"\x80\x04cos\nsystem\n.", b"\xff" * 64])
def test_other_files_are_refused(content):
    with pytest.raises(ModelFileError):
        import_model(content)


def test_a_tensor_cannot_be_named_twice(trained):
    tensors = safetensors.numpy.load(pack(trained("dag").scorer.space))
    record = json.loads(tensors["record"].tobytes())
    tensors["record"] = np.frombuffer(json.dumps({**record, "slopes": record["edges"]}).encode(), np.uint8)
    with pytest.raises(ValueError, match="named twice"):
        unpack(Space, safetensors.numpy.save(tensors))

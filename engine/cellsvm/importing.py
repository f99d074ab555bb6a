"""A model from a file that somebody else made. Nothing in it is trusted."""

from cellsvm.model import Model


def import_model(content: bytes) -> Model:
    """Raises ModelFileError unless the bytes are a model that is safe to predict with."""
    return Model.from_bytes(content)

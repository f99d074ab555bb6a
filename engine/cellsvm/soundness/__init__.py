"""Whether a model that was read from a file is one that training could have made.

Compiled loops check no bounds, and a checksum shows only that a file is as its author wrote it.
"""

from typing import TYPE_CHECKING

from cellsvm.core.checks import require, rows_of
from cellsvm.features.checks import check_encoder, check_space
from cellsvm.soundness.outputs import check_outputs
from cellsvm.soundness.scorers import check_scorer

if TYPE_CHECKING:
    from cellsvm.model import Model


def check_model(model: "Model") -> None:
    """Raises ModelFileError, which names the part."""
    features = check_encoder(model.encoder)
    is_sparse = bool(model.encoder.vocabulary and not model.encoder.vocabulary.is_dense)
    if not is_sparse or model.space.slopes.size:
        check_space(model.space, features)
    rows_of("background", model.background, features, is_sparse)
    require(len(model.background) > 0, "background")
    is_callable = model.report.summary.kernel == "callable"
    check_outputs(model, check_scorer(model.expansion, features, is_sparse, is_callable))

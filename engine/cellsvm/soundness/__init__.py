"""Whether a model that was read from a file is one that training could have made.

Compiled loops check no bounds, and a checksum shows only that a file is as its author wrote it.
"""

from typing import TYPE_CHECKING

from cellsvm.soundness.features import check_encoder, check_space
from cellsvm.soundness.outputs import check_outputs
from cellsvm.soundness.rules import finite, require
from cellsvm.soundness.scorers import check_scorer

if TYPE_CHECKING:
    from cellsvm.model import Model


def check_model(model: "Model") -> None:
    """Raises ModelFileError, which names the part."""
    features = check_encoder(model.encoder)
    check_space(model.space, features)
    finite("background", model.background, None, features)
    require(len(model.background) > 0, "background")
    check_outputs(model, check_scorer(model.expansion, features, model.report.summary.kernel == "callable"))

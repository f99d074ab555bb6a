"""What follows from the configuration and the survey alone: the problem, the folds and the reserved rows.

Whatever must be refused is refused here, before anything is compiled or queued.
"""

from dataclasses import dataclass, replace

import numpy as np

from cellsvm.core.rows import Distinct, merge_copies
from cellsvm.core.sparse_rows import SparseRows
from cellsvm.errors import DataError, LimitError
from cellsvm.features.survey import Survey
from cellsvm.problems.losses import Loss
from cellsvm.problems.problem import Problem
from cellsvm.problems.target import fenced_scale, linear_scale
from cellsvm.search.cell import Folding
from cellsvm.solvers.folds import FoldKind, lone_classes
from cellsvm.training.split import Split, reserve, stratified
from cellsvm_schema.config import (
    CLASSIFIERS,
    MEMBER_KERNELS,
    POLYNOMIAL_KERNELS,
    TUNED,
    TWO_CLASS,
    WITH_LEVELS,
    Config,
)

MOST_PAIRED_CLASSES = 100
ROC_ODDS = 2.0 ** np.arange(-4, 5)  # round the weight that balances the classes
AUTO_EPSILON = 0.1  # of the target's deviation


@dataclass(frozen=True)
class Setup:
    config: Config
    sample: Distinct  # without the reserved rows
    distinct_rows: int  # in the whole table, estimated if the sample is only a part
    problem: Problem
    folding: Folding
    split: Split


def set_up(survey: Survey) -> Setup:
    config, sample = survey.config, merge_copies(survey.sample)
    sampled_share = len(survey.sample) / survey.rows
    if config.kernel in MEMBER_KERNELS and isinstance(sample.features, SparseRows):
        raise DataError(
            f"kernel={config.kernel!r} needs a table's columns, but the rows are sparse. Use 'linear'."
        )
    split = reserve(config, sample, _normal_class(survey), sampled_share)
    if split.reserved_share:
        sample = sample[~split.is_reserved(sample)]
    if config.scenario in TWO_CLASS and len(np.unique(sample.target)) < 2:
        raise DataError("The rows left for training hold only one class. Add rows of the positive class.")
    # Rows that were not sampled are new about as often as sampled ones are single (Good and Turing).
    distinct = len(sample) + int(np.count_nonzero(sample.copies == 1) * (1 / sampled_share - 1))
    split = stratified(split, sample, len(survey.encoder.classes or ()))
    return Setup(config, sample, distinct, _problem(survey, sample), _folding(survey, sample), split)


def _normal_class(survey: Survey) -> int | None:
    config, classes = survey.config, survey.encoder.classes
    if config.scenario not in TWO_CLASS or classes is None or survey.class_counts is None:
        return None
    return (
        int(survey.class_counts.argmax())
        if config.normal_class is None
        else classes.index(config.normal_class)
    )


def is_wide(config: Config, sample: Distinct) -> bool:
    """Whether the rows are sparse, or the kernel is linear or polynomial."""
    return isinstance(sample.features, SparseRows) or config.kernel in POLYNOMIAL_KERNELS


def is_free(config: Config) -> bool:
    """Whether the scale of the features is ours to choose. A given gamma needs one that users can foresee."""
    return config.gamma == "auto" and not callable(config.kernel) and config.scenario in TUNED


def is_blend(config: Config) -> bool:
    """Whether dense rows get the blend's members. Some options can only mean one radial machine."""
    is_tuned = config.scenario in TUNED or config.scenario == "auto"
    return is_tuned and config.kernel in ("auto", *MEMBER_KERNELS) and not config.options_of_one_machine


def _may_be_linear(config: Config, sample: Distinct) -> bool:
    is_open = config.kernel == config.gamma == "auto" or config.kernel in POLYNOMIAL_KERNELS
    return is_open and is_wide(config, sample)


def _loss(config: Config, sample: Distinct) -> Loss:
    if config.scenario in CLASSIFIERS:
        implies_hinge = config.C != "auto" or config.multiclass in ("ava", "dag") or is_wide(config, sample)
        return config.loss if config.loss != "auto" else "hinge" if implies_hinge else "squared"
    if config.scenario == "regression":
        implies_tube = config.epsilon != "auto" or config.metric == "mae"
        return config.loss if config.loss != "auto" else "epsilon" if implies_tube else "squared"
    return (
        "pinball"
        if config.scenario == "quantile"
        else "expectile"
        if config.scenario == "expectile"
        else "one_class"
    )


def _problem(survey: Survey, sample: Distinct) -> Problem:
    config, loss = survey.config, _loss(survey.config, sample)
    if survey.encoder.classes is not None:
        return _class_problem(config, loss, len(survey.encoder.classes), sample)
    if loss == "one_class":
        return Problem(loss)
    problem = Problem(loss, levels=config.levels if config.scenario in WITH_LEVELS else ())
    scale = (
        linear_scale(sample.target) if problem.is_quadratic else fenced_scale(sample.target, problem.levels)
    )
    problem = replace(problem, scale=scale)
    if loss != "epsilon":
        return problem
    if config.epsilon == "auto":
        return replace(
            problem,
            epsilon=AUTO_EPSILON * float(problem.targets(sample.target).std()) * (config.metric != "mae"),
        )
    return replace(problem, epsilon=config.epsilon / problem.scale.half_range)


def _class_problem(config: Config, loss: Loss, classes: int, sample: Distinct) -> Problem:
    if config.scenario == "roc":
        first, second = np.bincount(sample.target.astype(np.int64), sample.weight)
        return Problem(loss, classes, odds=tuple((ROC_ODDS * first / second).tolist()))
    wants_pairs = config.multiclass in ("ava", "dag")
    if wants_pairs and classes > MOST_PAIRED_CLASSES:
        raise LimitError(
            f"multiclass={config.multiclass!r} trains every pair and allows {MOST_PAIRED_CLASSES} classes, "
            f"but there are {classes}. Use 'ova'."
        )
    suits_pairs = config.multiclass == "auto" and loss == "hinge" and classes <= MOST_PAIRED_CLASSES
    suits_pairs &= not _may_be_linear(config, sample)  # pairs save nothing where time is linear in the rows
    return Problem(loss, classes, pairs=classes > 2 and (wants_pairs or suits_pairs))


def _folding(survey: Survey, sample: Distinct) -> Folding:
    config, encoder = survey.config, survey.encoder
    implied: FoldKind = "grouped" if encoder.group is not None else "stratified"
    lone = [] if encoder.classes is None else lone_classes(sample.target, sample.group)
    return Folding(
        implied if config.fold_kind == "auto" else config.fold_kind,
        config.folds,
        config.random_state,
        tuple(lone),
    )


def folding_for(problem: Problem, folding: Folding, config: Config, fits_in_memory: bool) -> Folding:
    """Left to itself, a race under the squared loss gives each row its own fold, in closed form."""
    is_default = config.fold_kind == "auto" and config.folds == Config.model_fields["folds"].default
    may_choose = is_default and config.search == "race" and config.refit != "per_fold"
    if may_choose and folding.kind == "stratified" and problem.loss == "squared" and fits_in_memory:
        return replace(folding, kind="leave_one_out")
    return folding

"""The training configuration: one flat model, with the same names in JSON, Python and flags."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from cellsvm_schema.record import StrictRecord

MAX_GRID_SIZE = 30
MAX_FOLDS = 50
MAX_LEVELS = 99
MAX_DEGREE = 100
DEFAULT_LEVELS = (0.05, 0.1, 0.5, 0.9, 0.95)

Scenario = Literal[
    "classification",
    "regression",
    "quantile",
    "expectile",
    "neyman_pearson",
    "roc",
    "one_class",
    "clustering",
    "feature_line",
]
KernelName = Literal["gaussian", "laplace", "matern", "linear", "polynomial"]
POLYNOMIAL_KERNELS = ("linear", "polynomial")
MEMBER_KERNELS = ("additive", "product")
Metric = Literal["error", "balanced_error", "auc", "f1", "log_loss", "mse", "mae"]
Label = int | str

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Fraction = Annotated[float, Field(gt=0, lt=1)]
Candidates = (
    Literal["auto"] | Positive | Annotated[list[Positive], Field(min_length=1, max_length=MAX_GRID_SIZE)]
)

TWO_CLASS = frozenset({"neyman_pearson", "roc"})
CLASSIFIERS = TWO_CLASS | {"classification"}
WITH_CLASSES = CLASSIFIERS | {"feature_line"}
WITH_LEVELS = frozenset({"quantile", "expectile"})
REGRESSORS = WITH_LEVELS | {"regression"}
UNSUPERVISED = frozenset({"one_class", "clustering"})
TUNED = CLASSIFIERS | REGRESSORS
WITH_DUAL = TUNED | UNSUPERVISED

# An option that is not listed applies to every scenario.
APPLIES_TO: dict[str, frozenset[str]] = {
    "loss": CLASSIFIERS | {"regression"},
    "epsilon": frozenset({"regression"}),
    "multiclass": frozenset({"classification"}),
    "levels": WITH_LEVELS,
    "false_alarm_rate": UNSUPERVISED | {"neyman_pearson"},
    "confidence": frozenset({"neyman_pearson", "one_class"}),
    "normal_class": TWO_CLASS,
    "rule": frozenset({"feature_line"}),
    "kernel": WITH_DUAL,
    "degree": TUNED,
    "coef0": TUNED,
    "gamma": WITH_DUAL,
    "C": WITH_DUAL,
    "search": TUNED,
    "grid_size": TUNED,
    "folds": TUNED | {"one_class"},
    "fold_kind": TUNED | {"one_class"},
    "metric": frozenset({"classification", "regression"}),
    "refit": TUNED,
    "cells": TUNED | {"one_class"},
    "cell_size": TUNED | {"one_class"},
    "polish": TUNED,
    "feature_weights": TUNED,
    "class_weight": frozenset({"classification"}),
    "tol": WITH_DUAL,
    "time_limit": WITH_DUAL,
}
VALUE_APPLIES_TO: dict[tuple[str, str], frozenset[str]] = {
    ("loss", "hinge"): CLASSIFIERS,
    ("loss", "epsilon"): frozenset({"regression"}),
    ("fold_kind", "stratified"): TUNED,
    **{("kernel", name): TUNED for name in (*POLYNOMIAL_KERNELS, *MEMBER_KERNELS)},
    **{("metric", name): CLASSIFIERS for name in ("error", "balanced_error", "auc", "f1", "log_loss")},
    **{("metric", name): REGRESSORS for name in ("mse", "mae")},
}
# A blend can follow these values. Any other value of these options asks for one machine.
BLENDABLE: dict[str, tuple[object, ...]] = {
    "gamma": ("auto",),
    "C": ("auto",),
    "loss": ("auto", "squared"),
    "epsilon": ("auto",),
    "multiclass": ("auto", "ova"),
    "metric": ("auto", "auc", "log_loss", "mse", "error"),
    "search": ("race",),
    "fold_kind": ("auto", "stratified", "random", "grouped"),
    "refit": ("average", "full"),
    "cells": ("auto", "none", "tree"),
    "polish": (False,),
    "scaling": ("auto",),
}


class Config(StrictRecord):
    """How to train. Every option has a default that suits most tables."""

    scenario: Literal["auto"] | Scenario = "auto"
    """What to learn. `auto` chooses classification or regression from the target."""
    loss: Literal["auto", "hinge", "squared", "epsilon"] = "auto"
    """The training loss."""
    epsilon: Literal["auto"] | NonNegative = "auto"
    """Half the width of the epsilon loss's tube, in the target's units."""
    multiclass: Literal["auto", "ava", "ova", "dag"] = "auto"
    """All pairs, one against all, or all pairs decided by elimination."""
    levels: Annotated[tuple[Fraction, ...], Field(min_length=1, max_length=MAX_LEVELS)] = DEFAULT_LEVELS
    """Quantile or expectile levels."""
    false_alarm_rate: Fraction = 0.05
    """The share of normal rows that may be flagged."""
    confidence: Fraction | None = None
    """How sure the false-alarm rate is to hold. Unset: 0.95 for neyman_pearson, none for one_class."""
    normal_class: Label | None = None
    """The class whose errors are false alarms. Unset: the larger class."""
    rule: Literal["rnfls", "nfl", "nearest"] = "rnfls"
    """The feature-line rule."""
    kernel: Literal["auto", "additive", "product"] | KernelName | SkipJsonSchema[Callable[..., Any]] = "auto"
    """`auto` blends several members; `additive` and `product` are one of them alone. The others are
    exp(-gamma d^2), exp(-gamma d) or (1 + gamma d) exp(-gamma d), with d the Euclidean distance;
    x.z + 1, whose 1 is the intercept; or (gamma x.z + coef0)^degree."""
    degree: Annotated[int, Field(ge=1, le=MAX_DEGREE)] = 2
    """The polynomial kernel's degree."""
    coef0: NonNegative = 1.0
    """The polynomial kernel's constant."""
    gamma: Candidates = "auto"
    """The kernel's parameter on the encoded features, or a list to choose from."""
    C: Candidates = "auto"
    """The cost of a unit of loss on one row, or a list to choose from."""
    search: Literal["race", "grid"] = "race"
    """`race` skips what cannot win; `grid` solves every point, in every cell, to `tol`."""
    grid_size: Annotated[int, Field(ge=2, le=MAX_GRID_SIZE)] = 10
    """Points on each automatic axis of the grid."""
    folds: Annotated[int, Field(ge=1, le=MAX_FOLDS)] = 5
    """Cross-validation folds. 1 fits the given gamma and C once, with no probabilities or intervals."""
    fold_kind: Literal["auto", "stratified", "random", "blocks", "grouped", "time"] = "auto"
    """How rows are dealt to folds."""
    metric: Literal["auto"] | Metric = "auto"
    """What the search optimises."""
    refit: Literal["average", "full", "per_fold"] = "average"
    """Merge the fold models, solve once more on all rows, or let each fold pick its own parameters."""
    cells: Literal["auto", "none", "tree", "voronoi", "overlap", "random", "bootstrap"] = "auto"
    """How large data is split. `auto` uses a tree where one cell would be slow."""
    cell_size: Literal["auto"] | Annotated[int, Field(ge=10)] = "auto"
    """About how many rows a cell holds."""
    polish: bool = False
    """Use the cells' solutions to start one exact solve on all rows."""
    scaling: Literal["auto", "standard", "minmax", "none"] = "auto"
    """How numeric columns are scaled."""
    feature_weights: Literal["auto", "learned", "none"] = "auto"
    """Whether to learn how much each feature counts. Giving `gamma` turns `auto` off."""
    class_weight: Literal["balanced"] | dict[str, NonNegative] | None = None
    """Weights by label; a label left out has weight 1."""
    tol: Annotated[float, Field(gt=0, lt=1)] = 0.001
    """The duality gap, per unit of cost, at which a solve stops."""
    time_limit: Positive | None = None
    """Seconds after which training ends with the best complete model so far."""
    n_jobs: Annotated[int, Field(ge=1)] | None = None
    """Threads. Unset: all cores. A worker caps it."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train. `auto` uses a GPU where there is one and it is faster."""
    random_state: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """The seed of every random choice."""

    @property
    def options_of_one_machine(self) -> list[str]:
        return [name for name, values in BLENDABLE.items() if getattr(self, name) not in values]

    def for_scenario(self, scenario: Scenario) -> Self:
        """This configuration once the data has settled `scenario: auto`, checked again."""
        return self.model_validate({**dict(self), "scenario": scenario})

    @model_validator(mode="after")
    def _refuse_options_of_other_scenarios(self) -> Self:
        possible = {"classification", "regression"} if self.scenario == "auto" else {self.scenario}
        for name, value in self:
            if value == type(self).model_fields[name].default:
                continue
            scenarios = APPLIES_TO.get(name, possible)
            if isinstance(value, str):
                scenarios = scenarios & VALUE_APPLIES_TO.get((name, value), scenarios)
            if not possible & scenarios:
                raise ValueError(
                    f"{name}={value!r} does not apply to scenario {self.scenario!r}, "
                    f"only to {', '.join(sorted(scenarios))}. Remove it or set scenario."
                )
        return self

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        has_no_gamma = callable(self.kernel) or self.kernel == "linear"
        is_fixed = isinstance(self.C, float) and (has_no_gamma or isinstance(self.gamma, float))
        if self.folds == 1 and not is_fixed:
            raise ValueError("folds=1 validates nothing, so gamma and C must each be one number.")
        if callable(self.kernel) and self.gamma != "auto":
            raise ValueError("gamma does not apply to a callable kernel. Build it into the callable.")
        if self.kernel in MEMBER_KERNELS and (names := self.options_of_one_machine):
            raise ValueError(
                f"{names[0]}={getattr(self, names[0])!r} does not apply to kernel={self.kernel!r}. Remove it."
            )
        if self.kernel == "linear" and self.gamma != "auto":
            raise ValueError("gamma does not apply to kernel='linear'. Remove it.")
        if self.kernel != "polynomial" and (self.degree, self.coef0) != (2, 1):
            raise ValueError("degree and coef0 apply only to kernel='polynomial'. Set it, or remove them.")
        if self.kernel in POLYNOMIAL_KERNELS and self.feature_weights == "learned":
            raise ValueError(
                f"feature_weights='learned' does not apply to kernel={self.kernel!r}. Remove it."
            )
        if self.epsilon != "auto" and self.loss not in ("auto", "epsilon"):
            raise ValueError(f"epsilon does not apply to loss={self.loss!r}. Remove one of them.")
        if self.cells == "none" and self.cell_size != "auto":
            raise ValueError("cell_size does not apply to cells='none'. Remove one of them.")
        if self.polish and self.refit == "per_fold":
            raise ValueError("polish solves once with one gamma and C, so refit cannot be 'per_fold'.")
        if list(self.levels) != sorted(set(self.levels)):
            raise ValueError(f"levels must increase, but they are {list(self.levels)}.")
        return self

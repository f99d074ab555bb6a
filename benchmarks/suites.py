"""The suites, as tables of cases."""

from dataclasses import replace

from benchmarks import preparation as prepare
from benchmarks.grids import epsilon_grid
from benchmarks.records import Case, Contender
from benchmarks.speed_suites import BINARY, speed_suites

RESERVED = frozenset(
    {"adult", "phoneme", "pendigits", "letter", "shuttle"}
    | {"cpu-act", "concrete", "airfoil", "bike-hourly", "protein"}
)
ARTIFICIAL_PREFIX = "banana-"

OURS = Contender("cellsvm", "ours:predictor")
LIQUID = Contender(
    "liquidSVM", "liquid:predictor", text_steps=(prepare.unit_box, prepare.unit_box_with_indicators)
)
LIQUID_CELLS = replace(LIQUID, options={"partition_choice": 6})
XRFM = Contender("xRFM", "rfm:predictor")
LIGHTGBM = Contender("LightGBM", "boosting:predictor")
BY_TASK_LOSS = Contender("cellsvm", "ours:by_task_loss")
SKRUB = Contender("skrub", "dirty:predictor")

GUARANTEE_WARM_UP_ROWS = 1000  # a guarantee is refused on few rows
EPSILON = 0.1

# entry of both contenders, steps, sets
SCENARIOS = [
    ("quantiles", (prepare.standard_target,), ["california-housing", "abalone", "power-plant"]),
    ("expectiles", (prepare.standard_target,), ["california-housing", "abalone", "power-plant"]),
    ("neyman_pearson", BINARY, ["magic", "bank-marketing", "cod-rna"]),
    ("roc", BINARY, ["magic", "bank-marketing", "cod-rna"]),
]
LARGE = ["bank-marketing", "ijcnn1", "cod-rna", "covtype"]
TEXT = ["midwest", "salaries", "games", "airlines", "payments", "clothing"]
TINY = ["wdbc", "bank-marketing", "california-housing"]
CALIBRATION = ["magic", "bank-marketing", "cod-rna", "spambase", "thyroid-ann", "satimage"]
FEATURE_LINES = ["iris", "wine", "glass", "ionosphere", "bupa", "wdbc", "pima"]


def suites(sets: list[str]) -> dict[str, list[Case]]:
    """Every suite, given the names of the sets at hand."""
    real = [name for name in sets if not name.startswith(ARTIFICIAL_PREFIX)]
    honest = Contender("cellsvm", "ours:self_assessment")
    calibrated = (Contender("cellsvm", "ours:probabilities"), Contender("sklearn", "scikit:probabilities"))
    rules = tuple(
        Contender(rule, "ours:feature_lines", {"rule": rule}) for rule in ("nearest", "nfl", "rnfls")
    )
    return {
        **speed_suites(),
        "defaults": [Case("defaults", name, (OURS, LIQUID, XRFM), rows=4000) for name in real],
        "full": [Case("full size", name, (OURS, LIGHTGBM)) for name in real],
        "text": [Case("text", name, (BY_TASK_LOSS, SKRUB)) for name in TEXT],
        "large": [Case("cells", name, (OURS, LIQUID_CELLS)) for name in LARGE],
        "growth": [Case("growth", "covtype", (OURS,), rows) for rows in (46_000, 460_000)],
        "tiny": [Case("tiny", name, (OURS,), rows=150) for name in TINY],
        "honesty": [Case("fresh split", name, (honest,), split="fresh") for name in real],
        "scenarios": _scenarios(),
        "sklearn": _epsilon_regression() + _one_class(),
        "calibration": [Case("probabilities", name, calibrated, rows=1000) for name in CALIBRATION],
        "guarantee": _guarantee(),
        "feature-lines": [Case("leave-one-out", name, rules, split="whole") for name in FEATURE_LINES],
    }


def _scenarios() -> list[Case]:
    cases = []
    for entry, steps, sets in SCENARIOS:
        ours = Contender("cellsvm", f"ours:{entry}", warm_up_rows=GUARANTEE_WARM_UP_ROWS)
        contenders = (ours, replace(LIQUID, entry=f"liquid:{entry}"))
        cases += [Case(entry, name, contenders, 2000, steps) for name in sets]
    return cases


def _epsilon_regression() -> list[Case]:
    # Contiguous blocks are the folds that KFold makes.
    options = {"loss": "epsilon", "kernel": "gaussian", "scaling": "none", "fold_kind": "blocks"}
    options |= {"epsilon": EPSILON, "grid": epsilon_grid}
    contenders = (
        *(Contender(f"cellsvm-{way}", OURS.entry, {**options, "search": way}) for way in ("race", "grid")),
        Contender("sklearn", "scikit:epsilon_regression", {"epsilon": EPSILON}),
    )
    steps = (prepare.standard_features, prepare.standard_target)
    return [Case("epsilon", name, contenders, 1200, steps) for name in ("california-housing", "kin8nm")]


def _one_class() -> list[Case]:
    options = {"kernel": "gaussian", "scaling": "none", "fold_kind": "blocks"}
    contenders = (
        Contender("cellsvm-race", "ours:one_class", options),
        Contender("cellsvm-grid", "ours:one_class_everywhere", options),
        Contender("sklearn", "scikit:one_class"),
    )
    steps = (*BINARY, prepare.normal_rows_only, prepare.standard_features)
    return [Case("one-class", name, contenders, 3000, steps) for name in ("magic", "thyroid-ann")]


def _guarantee() -> list[Case]:
    options = {"sample_rows": 1000, "resamples": 200}
    ours = Contender("cellsvm", "ours:guarantee", options, GUARANTEE_WARM_UP_ROWS)
    return [Case("5% false alarms at 95%", name, (ours,), 20_000, BINARY) for name in ("magic", "cod-rna")]

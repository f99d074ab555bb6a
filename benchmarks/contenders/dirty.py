"""skrub's pipeline for tables with text and dirty categories, with its defaults."""

from skrub import tabular_pipeline

from benchmarks.data import Split
from benchmarks.records import Trial
from benchmarks.scoring import task_loss


def predictor(split: Split) -> Trial:
    kind = "regressor" if split.is_regression else "classifier"
    return Trial(lambda: tabular_pipeline(kind).fit(split.X, split.y), lambda model: task_loss(split, model))

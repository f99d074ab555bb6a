"""What can be done with a trained model besides predicting. None of it trains."""

from cellsvm.analysis.comparison import compare
from cellsvm.analysis.drifting import drift
from cellsvm.analysis.evaluation import evaluate
from cellsvm.analysis.explanation import explain
from cellsvm.analysis.selection import select

__all__ = ["compare", "drift", "evaluate", "explain", "select"]

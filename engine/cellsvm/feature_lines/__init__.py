"""The nearest neighbour, the nearest feature line, and the rectified nearest feature line segment."""

from cellsvm.feature_lines.evaluation import leave_one_out

__all__ = ["leave_one_out"]

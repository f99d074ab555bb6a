"""Scores to answers: labels, probabilities, numbers, intervals, sets and thresholds."""

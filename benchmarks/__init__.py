"""Runs cellsvm and its peers in turn on a folder of data sets."""

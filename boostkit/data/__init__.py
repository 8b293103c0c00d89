"""Validation of X, y and weights, and binning of features."""

"""`fit` and `fit_auto` as scikit-learn estimators. docs/scikit-learn.md lists the differences."""

from boostkit.sklearn.auto import AutoBoostClassifier, AutoBoostRegressor
from boostkit.sklearn.classifier import AdaBoostClassifier
from boostkit.sklearn.regressor import AdaBoostRegressor

__all__ = ["AdaBoostClassifier", "AdaBoostRegressor", "AutoBoostClassifier", "AutoBoostRegressor"]

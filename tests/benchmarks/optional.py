"""Peer libraries that have no build for some Python versions. A missing one is None."""

import importlib
import importlib.util

catboost = importlib.import_module("catboost") if importlib.util.find_spec("catboost") else None
if catboost is None:
    print("CatBoost is not installed (it has no build for Python 3.15): these results exclude it.")

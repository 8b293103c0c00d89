"""Run the AdaBoost tests of the installed scikit-learn against boostkit's estimators."""

import importlib.util
import re
from pathlib import Path
from unittest import mock

import pytest
from sklearn import ensemble

from boostkit.sklearn import AdaBoostClassifier, AdaBoostRegressor

pytestmark = pytest.mark.filterwarnings("ignore::boostkit.NoEdgeWarning")

# Test name: its row in the table of differences, and the exception that the difference causes.
EXPECTED_FAILURES = {
    "test_oneclass_adaboost_proba": ("One class", ValueError),
    "test_estimator": ("No first hypothesis beats chance", pytest.fail.Exception),
    "test_sample_weights_infinite": ("`learning_rate`", (ValueError, pytest.fail.Exception)),
    "test_multidimensional_X": ("X with more than two dimensions", ValueError),
    "test_adaboostclassifier_without_sample_weight": (
        "A classifier without `sample_weight`",
        pytest.fail.Exception,
    ),
    "test_adaboost_decision_function": ("`decision_function`", AssertionError),
}


def load_upstream_tests():
    """A private instance of the module, which creates some estimators at import time."""
    spec = importlib.util.find_spec("sklearn.ensemble.tests.test_weight_boosting")
    module = importlib.util.module_from_spec(spec)
    with mock.patch.multiple(
        ensemble, AdaBoostClassifier=AdaBoostClassifier, AdaBoostRegressor=AdaBoostRegressor
    ):
        spec.loader.exec_module(module)
    return {name: test for name, test in vars(module).items() if name.startswith("test_")}


UPSTREAM_TESTS = load_upstream_tests()
globals().update(UPSTREAM_TESTS)


@pytest.fixture
def global_random_seed():
    return 42


@pytest.fixture(autouse=True)
def mark_expected_failure(request):
    failure = EXPECTED_FAILURES.get(request.node.originalname)
    if failure is not None:
        request.applymarker(pytest.mark.xfail(reason=failure[0], raises=failure[1], strict=True))


def test_expected_failures_are_documented_differences():
    page = (Path(__file__).parents[2] / "docs" / "scikit-learn.md").read_text(encoding="utf-8")
    row_names = re.findall(r"^\| (.+?) \|", page.partition("## Differences")[2], re.MULTILINE)
    assert {row_name for row_name, _ in EXPECTED_FAILURES.values()} <= set(row_names)
    assert EXPECTED_FAILURES.keys() <= UPSTREAM_TESTS.keys()

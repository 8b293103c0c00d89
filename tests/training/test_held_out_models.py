"""Models that were not fitted on every row: averages of folds, and fits with a validation split."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import boostkit
from boostkit.testing import verify

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": RNG.normal(size=400), "level": RNG.integers(60, size=400)})
X["level"] = "level " + X["level"].astype(str)
SIGNAL = 50 + X["x"].to_numpy() + RNG.normal(size=400)
Y = SIGNAL > 50.5


def test_every_stage_of_an_l2_average_predicts_y():
    result = boostkit.cross_validate(X, SIGNAL, algorithm="l2", n_rounds=3)
    stage_means = [stage.mean() for stage in result.model.staged_predict(X)]
    np.testing.assert_allclose(stage_means, SIGNAL.mean(), atol=0.1)
    expected = np.mean([model.predict(X) for model in result.models], axis=0)
    np.testing.assert_allclose(result.model.predict(X), expected, rtol=1e-12)


def test_average_reports_no_training_metric_of_a_single_fold(tmp_path):
    boostkit.cross_validate(X, Y, n_rounds=3).model.save(tmp_path / "model.json")
    model = boostkit.load(tmp_path / "model.json")
    assert "average: 5 folds" in repr(model)
    assert "bound" not in repr(model)
    verify(model, X, Y)


@pytest.mark.parametrize("repeat_count", [1, 3])
@pytest.mark.parametrize("algorithm", ["discrete", "real", "logit", "l2", "r2"])
def test_verify_holds_out_the_validation_rows(tmp_path, algorithm, repeat_count):
    rows = np.arange(len(X)).repeat(repeat_count)
    is_regression = algorithm in ("l2", "r2")
    data = X.iloc[rows], (SIGNAL if is_regression else Y)[rows], rows % 3
    options = {"algorithm": algorithm, "class_weight": None if is_regression else "balanced"}
    model = boostkit.fit(
        *data[:2], sample_weight=data[2], n_rounds=5, validation_fraction=0.2, seed=7, **options
    )
    model.save(tmp_path / "model.json")
    verify(boostkit.load(tmp_path / "model.json"), *data)
    with pytest.raises(AssertionError):
        verify(model, data[0], data[1][::-1], data[2])


def test_verify_accepts_a_dataset():
    dataset = boostkit.Dataset(X, Y)
    verify(boostkit.fit(dataset, early_stopping=5), dataset)
    with pytest.raises(AssertionError):
        verify(boostkit.fit(dataset), boostkit.Dataset(X, ~Y))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"eval_metric": metrics.roc_auc_score}, ValueError, "is higher for better models"),
        ({"eval_metric": metrics.log_loss}, ValueError, "raw scores F"),
        ({"callbacks": [lambda env: None]}, TypeError, r"functions of \(n_rounds, metrics\)"),
        ({"early_stopping_rounds": 3}, TypeError, "use early_stopping$"),
    ],
)
def test_conventions_of_other_libraries_give_a_remedy(options, error, message):
    with pytest.raises(error, match=message):
        boostkit.fit(X, Y, validation_fraction=0.2, **options)

"""Each library as `fit(X, y) -> (score, predict)`, at the same rounds, depth and threads.

`score` is the library's fastest native call for raw scores, and `predict` gives labels.
"""

import cv2
import lightgbm
import numpy as np
import xgboost
from sklearn import ensemble, tree

import boostkit
from boostkit.runtime.thread_pool import resolve_thread_count
from tests.benchmarks.optional import catboost

THREAD_COUNT = resolve_thread_count(None)


def create_predictors(score):
    def predict(X):
        scores = score(X)
        return scores.argmax(axis=1) if scores.ndim == 2 else scores > 0

    return score, predict


def fit_boostkit(X, y, rounds, depth, algorithm="discrete", calibrate=False, **options):
    depth_option = {"max_depth": depth} if depth > 1 else {}
    learner = boostkit.make_learner("tree" if depth > 1 else "stump", **depth_option, **options)
    model = boostkit.fit(
        X,
        y,
        n_rounds=rounds,
        learner=learner,
        algorithm=algorithm,
        calibrate=calibrate,
        progress=False,
    )
    return model.decision_function, model.predict


def fit_lightgbm(X, y, rounds, depth):
    settings = {
        "max_depth": depth,
        "num_leaves": 2**depth,
        "num_threads": THREAD_COUNT,
        "verbose": -1,
    }
    objective = (
        {"objective": "multiclass", "num_class": y.max() + 1}
        if y.max() > 1
        else {"objective": "binary"}
    )
    model = lightgbm.train(
        settings | objective | {"learning_rate": 0.3}, lightgbm.Dataset(X, y), rounds
    )
    return create_predictors(lambda X: model.predict(X, raw_score=True, num_threads=THREAD_COUNT))


def fit_xgboost(X, y, rounds, depth):
    settings = {"max_depth": depth, "nthread": THREAD_COUNT, "tree_method": "hist", "eta": 0.3}
    objective = (
        {"objective": "multi:softprob", "num_class": y.max() + 1}
        if y.max() > 1
        else {"objective": "binary:logistic"}
    )
    model = xgboost.train(
        settings | objective, xgboost.QuantileDMatrix(X, y, nthread=THREAD_COUNT), rounds
    )
    return create_predictors(lambda X: model.inplace_predict(X, predict_type="margin"))


def fit_catboost(X, y, rounds, depth):
    model = catboost.CatBoostClassifier(
        iterations=rounds,
        depth=depth,
        learning_rate=0.3,
        thread_count=THREAD_COUNT,
        verbose=False,
        allow_writing_files=False,
    ).fit(X, y)
    return create_predictors(lambda X: model.predict(X, "RawFormulaVal", thread_count=THREAD_COUNT))


def fit_histogram_booster(X, y, rounds, depth):
    model = ensemble.HistGradientBoostingClassifier(
        max_iter=rounds,
        max_depth=depth,
        max_leaf_nodes=None,
        learning_rate=0.3,
        early_stopping=False,
    ).fit(X, y)
    return create_predictors(model.decision_function)


def fit_scikit_learn(X, y, rounds, depth, **options):
    learner = tree.DecisionTreeClassifier(max_depth=depth, **options)
    model = ensemble.AdaBoostClassifier(learner, n_estimators=rounds, random_state=0).fit(X, y)
    return model.decision_function, model.predict


def fit_opencv(X, y, rounds, depth):
    model = cv2.ml.Boost_create()
    model.setBoostType(cv2.ml.BOOST_DISCRETE)
    model.setWeakCount(rounds)
    model.setMaxDepth(depth)
    model.setWeightTrimRate(0)
    model.train(np.asarray(X, np.float32), cv2.ml.ROW_SAMPLE, y.astype(np.int32))

    def predict(X):
        return model.predict(np.asarray(X, np.float32))[1].ravel()

    return predict, predict


GRADIENT_BOOSTERS = {
    "LightGBM": fit_lightgbm,
    "XGBoost": fit_xgboost,
    **({"CatBoost": fit_catboost} if catboost else {}),
    "HistGradientBoosting": fit_histogram_booster,
}
ADABOOSTS = {"scikit-learn": fit_scikit_learn, "OpenCV": fit_opencv}

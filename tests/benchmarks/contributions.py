"""Shapley values against XGBoost's pred_contribs, for models of the same rounds and depth."""

import numpy as np

import boostkit


def iter_cases(n_rows=20_000, n_columns=28, n_rounds=200):
    import xgboost

    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)).astype(np.float32)
    y = X @ rng.normal(size=n_columns) + 3 * X[:, 0] * X[:, 1] + rng.logistic(size=n_rows) > 0
    # XGBoost's time excludes building the DMatrix.
    matrix = xgboost.DMatrix(X, y)
    for name, depth, learner in [
        ("stumps", 1, "stump"),
        ("depth-4 trees", 4, boostkit.make_learner("tree", max_depth=4)),
    ]:
        boostkit_model = boostkit.fit(X, y, n_rounds=n_rounds, learner=learner, progress=False)
        options = {"objective": "binary:logistic", "max_depth": depth}
        xgboost_model = xgboost.train(options, matrix, boostkit_model.n_rounds)
        yield (
            f"contributions, {boostkit_model.n_rounds} {name}, {n_rows:,} × {n_columns}",
            {
                "boostkit": lambda model=boostkit_model: model.contributions(X),
                "XGBoost": lambda model=xgboost_model: model.predict(matrix, pred_contribs=True),
            },
        )

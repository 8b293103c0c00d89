"""Run three rounds of a textbook example, then fit the breast cancer dataset."""

import numpy as np
from sklearn.datasets import load_breast_cancer

import boostkit

X, y = np.arange(10).reshape(-1, 1), [1, 1, 1, -1, -1, -1, 1, 1, 1, -1]
weights = np.full(10, 0.1)
for round_number in (1, 2, 3):
    step = boostkit.boost_round(X, y, weights)
    weights = step.weights
    print(
        f"round {round_number}: x <= {step.hypothesis.threshold} "
        f"votes {step.hypothesis.left:+.0f}, "
        f"error {step.error:.4f}, alpha {step.alpha:.4f}, Z {step.z:.4f}"
    )

X, y = load_breast_cancer(return_X_y=True)
is_test = np.arange(len(y)) % 4 == 0
model = boostkit.fit(X[~is_test], y[~is_test], n_rounds=100)
print(
    f"breast cancer: training error {model.history.train_error[-1]:.1%} "
    f"(bound {model.history.bound[-1]:.1%}), "
    f"test error {np.mean(model.predict(X[is_test]) != y[is_test]):.1%}"
)

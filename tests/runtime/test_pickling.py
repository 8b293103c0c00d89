"""A pickled model's compiled functions work in another process."""

import pickle

import pytest

import boostkit
from tests.runtime.helpers import X, Y, run_python


@pytest.mark.parametrize("learner", ["stump", "tree"])
def test_pickled_model_predicts_and_resumes_in_another_process(tmp_path, learner):
    model = boostkit.fit(X, Y, n_rounds=5, learner=learner)
    (tmp_path / "model.pkl").write_bytes(pickle.dumps((model, X, Y)))
    code = """
import pickle, boostkit
model, X, y = pickle.load(open("model.pkl", "rb"))
print(model.predict(X).sum(), boostkit.fit(X, y, n_rounds=2, resume=model).n_rounds)
"""
    assert run_python(code, tmp_path) == [str(model.predict(X).sum()), "7"]

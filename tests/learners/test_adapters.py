import sys

import numba
import numpy as np
import pytest
from scipy import sparse

import boostkit
from boostkit import Goal, LearnerError, WeakLearner, kit
from boostkit.core import loop
from boostkit.testing import verify
from tests.support import model_factories

X = np.random.default_rng(0).normal(size=(60, 2))
Y_BINARY = (X.sum(axis=1) > 0).astype(int)
Y_MULTICLASS = np.digitize(X.sum(axis=1), [-0.5, 0.5])


def fit(X, y, weights):
    """The best stump whose threshold is a value of X, in loops that both Python and Numba run."""
    params, best = np.zeros(3), -1.0
    for column in range(X.shape[1]):
        for threshold in X[::6, column]:
            edge = 0.0
            for row in range(len(X)):
                edge += weights[row] * (y[row] if X[row, column] > threshold else -y[row])
            if abs(edge) > best:
                best = abs(edge)
                params[0], params[1], params[2] = column, threshold, 1.0 if edge > 0 else -1.0
    return params


def predict(params, X):
    votes = np.empty(len(X))
    for row in range(len(X)):
        votes[row] = params[2] if X[row, int(params[0])] > params[1] else -params[2]
    return votes


PYTHON_LEARNER, COMPILED_LEARNER = (
    WeakLearner(fit, predict),
    WeakLearner(numba.njit(fit), numba.njit(predict)),
)


class Columns(kit.Workspace):
    X: kit.ReadOnlyFloats2D
    y: kit.ReadOnlyFloats
    weights: kit.ReadOnlyFloats


def prepare(table, task):
    return Columns(X=table.to_dense(), y=task.targets[:, 0], weights=task.weights[:, 0])


def make_prepared_learner(pair, wrap):
    fit_arrays, predict_arrays = pair.fit, pair.predict

    def fit_task(columns, task):
        params = fit_arrays(columns.X, columns.y, columns.weights)
        kit.report(task, predict_arrays(params, columns.X))
        return params

    return WeakLearner(wrap(fit_task), lambda p, table: predict(p, table.to_dense()), prepare)


PREPARED_PYTHON, PREPARED_COMPILED = (
    make_prepared_learner(PYTHON_LEARNER, lambda f: f),
    make_prepared_learner(COMPILED_LEARNER, kit.jit),
)


def runs_interpreted(learner, y):
    """Whether Python itself executes the loop's source during a fit."""
    # A first fit may compile, which is slow while it is traced.
    boostkit.fit(X, y, learner=learner, n_rounds=1)
    entered, tracer = set(), sys.gettrace()
    sys.settrace(lambda frame, event, argument: entered.add(frame.f_code))
    try:
        assert boostkit.fit(X, y, learner=learner, n_rounds=3).n_rounds == 3
    finally:
        sys.settrace(tracer)
    return loop.run_boosting_rounds.py_func.__code__ in entered


@pytest.mark.parametrize("y", [Y_BINARY, Y_MULTICLASS], ids=["two", "three"])
@pytest.mark.parametrize("learner", ["stump", "tree", COMPILED_LEARNER, PREPARED_COMPILED])
def test_compiled_learners_share_one_compiled_loop(learner, y):
    assert not runs_interpreted(learner, y)
    assert len(loop.run_boosting_rounds.signatures) == 1


@pytest.mark.parametrize(
    "learner", [PYTHON_LEARNER, PREPARED_PYTHON, WeakLearner(COMPILED_LEARNER.fit, predict)]
)
def test_plain_learners_run_the_same_source_in_python(learner):
    assert runs_interpreted(learner, Y_BINARY)


@pytest.mark.parametrize("y", [Y_BINARY, Y_MULTICLASS], ids=["two", "three"])
@pytest.mark.parametrize("learner", [COMPILED_LEARNER, PREPARED_PYTHON, PREPARED_COMPILED])
def test_all_learner_forms_are_bit_identical(learner, y):
    plain, other = (
        boostkit.fit(X, y, learner=candidate, n_rounds=12)
        for candidate in (PYTHON_LEARNER, learner)
    )
    assert plain.n_rounds == 12
    np.testing.assert_array_equal(other.alphas, plain.alphas)
    np.testing.assert_array_equal(other.hypotheses, plain.hypotheses)
    np.testing.assert_array_equal(other.history.z, plain.history.z)
    np.testing.assert_array_equal(other.decision_function(X), plain.decision_function(X))


def test_binary_learner_is_fitted_once_per_class():
    calls = []
    learner = WeakLearner(lambda *args: calls.append(args) or fit(*args), predict)
    model = boostkit.fit(X, Y_MULTICLASS, learner=learner, n_rounds=2)
    assert [len(by_class) for by_class in model.hypotheses] == [3, 3]
    assert len(calls) == 6
    for label, (_, y, weights) in enumerate(calls[3:]):
        expected = model[:1].weights(X, Y_MULTICLASS)[:, label]
        np.testing.assert_array_equal(y, np.where(label == Y_MULTICLASS, 1, -1))
        np.testing.assert_allclose(weights, expected / expected.sum())
    verify(model, X, Y_MULTICLASS)


def test_fit_receives_read_only_float64_and_returns_any_params():
    def fit_checked(X, y, weights):
        for array in (X, y, weights):
            assert array.dtype == np.float64
            assert not array.flags.writeable
        return {"stump": fit(X, y, weights)}

    learner = WeakLearner(fit_checked, lambda params, X: predict(params["stump"], X).tolist())
    table = sparse.csr_array(X.astype(np.float32))
    model = boostkit.fit(table, Y_BINARY, learner=learner, n_rounds=3)
    assert [list(params) for params in model.hypotheses] == [["stump"]] * 3


def test_prepare_keeps_dtype_and_rounds_have_distinct_seeds():
    tables, seeds = [], []
    learner = WeakLearner(
        lambda columns, task: seeds.append(task.seed) or PREPARED_PYTHON.fit(columns, task),
        PREPARED_PYTHON.predict,
        lambda table, task: tables.append(table) or prepare(table, task),
    )
    for seed in (1, 1, 2):
        boostkit.fit(X.astype(np.float32), Y_BINARY, learner=learner, n_rounds=3, seed=seed)
    assert [table.matrix.dtype for table in tables] == [np.float32] * 3
    assert seeds[:3] == seeds[3:6]
    assert len(set(seeds)) == 6


def test_oversized_dense_copy_is_rejected():
    with pytest.raises(ValueError, match=r"100,000 × 100,000 float64 array would take 80.0 GB"):
        boostkit.fit(sparse.eye_array(100_000), np.arange(100_000) % 2, learner=PYTHON_LEARNER)


@pytest.mark.parametrize("algorithm", ["samme", "real", "gentle", "logit", "r2"])
def test_unsupported_algorithm_raises_before_training(algorithm):
    learner = WeakLearner(lambda *args: 1 / 0, predict, goals=[Goal.VOTE], name="voter")
    with pytest.raises(LearnerError, match=f"'voter' cannot serve algorithm='{algorithm}'"):
        boostkit.fit(X, Y_MULTICLASS, learner=learner, algorithm=algorithm)


@pytest.mark.parametrize("y", [Y_BINARY, Y_MULTICLASS], ids=["two", "three"])
@pytest.mark.parametrize(
    ("corrupt", "rule"),
    [
        (lambda votes: (votes + 1) / 2, r"only -1 and \+1"),
        (lambda votes: 0.3 * votes, r"only -1 and \+1"),
        (lambda votes: np.nan * votes, "finite"),
        (lambda votes: votes[1:], r"shape \(60,\)"),
        (lambda votes: np.c_[votes, votes], r"shape \(60,\)"),
        (lambda votes: votes.astype(str), "numbers"),
    ],
)
def test_invalid_outputs_name_the_learner_and_the_rule(corrupt, rule, y):
    learner = WeakLearner(fit, lambda params, X: corrupt(predict(params, X)), name="odd")
    with pytest.raises(LearnerError, match=f"'odd' must predict .*{rule}"):
        boostkit.fit(X, y, learner=learner)


@pytest.mark.parametrize(
    ("invalid_predict", "rule"),
    [(lambda params, X: np.zeros(len(X)), r"only -1 and \+1"), (lambda p, X: np.ones(3), "shape")],
)
def test_compiled_learner_outputs_are_validated(invalid_predict, rule):
    with pytest.raises(LearnerError, match=f"'odd' .*{rule}"):
        boostkit.fit(
            X,
            Y_BINARY,
            learner=WeakLearner(COMPILED_LEARNER.fit, numba.njit(invalid_predict), name="odd"),
        )


@pytest.mark.parametrize("wrap", [lambda f: f, numba.njit], ids=["plain", "compiled"])
def test_learner_exception_is_chained(wrap):
    def failing_fit(X, y, weights):
        if len(X) > 1:
            raise KeyError("too many rows")
        return np.zeros(3)

    with pytest.raises(LearnerError, match="'odd' raised KeyError") as caught:
        boostkit.fit(
            X,
            Y_BINARY,
            learner=WeakLearner(wrap(failing_fit), COMPILED_LEARNER.predict, name="odd"),
        )
    assert isinstance(caught.value.__cause__, KeyError)


def test_prepared_learner_must_report_outputs():
    without_outputs = WeakLearner(
        lambda columns, task: None, predict, prepare, name="without_outputs"
    )
    with pytest.raises(LearnerError, match="'without_outputs' must write its training outputs"):
        boostkit.fit(X, Y_BINARY, learner=without_outputs)


@pytest.mark.parametrize("algorithm", ["discrete", "logit"])
@pytest.mark.parametrize("calls_tally", [False, True])
def test_out_of_range_leaf_index_is_rejected(algorithm, calls_tally):
    def fit_task(columns, task):
        params = PREPARED_PYTHON.fit(columns, task)
        task.leaves[-1] = task.n_leaves
        if calls_tally:
            kit.tally(task)
        return params

    learner = WeakLearner(
        fit_task, PREPARED_PYTHON.predict, prepare, goals=(kit.Goal.VOTE, kit.Goal.MEAN)
    )
    with pytest.raises(LearnerError, match=r"task.leaves below task.n_leaves"):
        boostkit.fit(X, Y_BINARY, learner=learner, algorithm=algorithm)


@pytest.mark.parametrize(
    ("packed", "message"),
    [
        (model_factories.create_stump(99, 0.5), "a column is out of range"),
        (np.empty(0), "no header"),
        (None, "1-D array"),
        (
            np.where(np.arange(23) == 2, 3.0, model_factories.create_stump(0, 0.5)),
            "must have 1 outputs",
        ),
        (
            np.where(np.arange(23) == 3 + kit.EXTRA, 0.0, model_factories.create_stump(0, 0.5)),
            "too few extras",
        ),
    ],
)
def test_malformed_tree_is_rejected(packed, message):
    def fit_task(columns, task):
        PREPARED_PYTHON.fit(columns, task)
        return packed

    learner = WeakLearner(fit_task, prepare=prepare, packed_trees=True, per_class=False, name="odd")
    with pytest.raises(LearnerError, match=f"'odd'.*{message}"):
        boostkit.fit(X, Y_BINARY, learner=learner, n_rounds=1)

"""A column is learnt, rejected or reported."""

import io
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import boostkit
from boostkit.sklearn import AdaBoostClassifier
from tests.support.conversion import convert_training_data
from tests.support.public_datasets import read_frame


@pytest.mark.parametrize("row_count", [3000, 12000, 18000])
def test_product_codes_with_prices_are_kept(row_count):
    random = np.random.default_rng(0)
    codes = random.integers(600, size=row_count)
    X = {"a": [f"P{code}x" for code in codes], "price": random.random(600)[codes]}
    assert len(convert_training_data(X)[1].categories[0]) >= np.sum(np.bincount(codes) > 1)


@pytest.mark.parametrize("fraction", [0.5, 0.7, 0.8, 1.0])
def test_ids_are_pooled_in_a_sample_of_a_replicated_table(fraction):
    frame, _ = read_frame("german_credit")
    frame = pd.concat([frame.assign(id=[f"id{row}" for row in range(len(frame))])] * 5)
    schema = convert_training_data(frame.sample(frac=fraction, random_state=0))[1]
    assert schema.ignored == {20: "ids"}


def test_repr_reports_a_mostly_pooled_column(tmp_path):
    values = [f"id{row}" for row in range(200)] + ["a"] * 20
    boostkit.fit({"c": values}, np.arange(220) >= 200).save(tmp_path / "model.json")
    assert "ignored: 'c' (in most rows" in repr(boostkit.load(tmp_path / "model.json"))


@pytest.mark.parametrize("separator", ";\t")
def test_wrong_separator_is_rejected(separator):
    frame = pd.read_csv(io.StringIO("a;b\n1;2\n3;4".replace(";", separator)))
    with pytest.raises(ValueError, match="read the file with that separator"):
        convert_training_data(frame)


def fit_states():
    codes = np.arange(2000) % 50
    states = np.array([f"state{code}" for code in codes])
    return boostkit.fit({"c": states}, codes < 15), states, codes < 15


def test_stump_names_the_categories_that_go_right():
    codes = np.arange(2000) % 50
    stumps = [
        boostkit.fit({"c": codes}, y, categorical="c").hypotheses[0]
        for y in (codes < 15, codes >= 15)
    ]
    stump = next(stump for stump in stumps if stump.other_left)
    assert pickle.loads(pickle.dumps(stump)).right_categories == tuple(range(15))
    assert f"right_categories={tuple(range(15))}" in repr(stump)


def test_unknown_values_warn_but_pruned_levels_do_not(tmp_path):
    model, states, is_listed = fit_states()
    model.save(tmp_path / "model.json")
    with pytest.warns(UserWarning, match="no value of column 'c'"):
        boostkit.load(tmp_path / "model.json").predict({"c": np.char.add(states, "x")})
    with warnings.catch_warnings(action="error"):
        assert not model.predict({"c": np.tile(states[~is_listed][:10], 20)}).any()


def test_resume_rejects_numbers_in_an_untyped_column():
    x = np.arange(40.0)
    model = boostkit.fit(pd.DataFrame({"x": x, "late": None}), x % 3 == 0, n_rounds=2)
    with pytest.raises(TypeError, match="column 'late' was all missing"):
        boostkit.fit(pd.DataFrame({"x": x, "late": x}), x % 3 == 0, resume=model)


def test_dict_of_misaligned_series_is_rejected():
    column = pd.Series([1.0, 2.0, 3.0])
    with pytest.raises(ValueError, match=r"X\['b'\] has the index labels of X\['a'\]"):
        boostkit.fit({"a": column[::-1], "b": column}, [0, 1, 1])


def test_boolean_series_is_matched_by_name():
    mask = pd.Series({"s": True, "x": False})
    assert convert_training_data({"x": [1, 2], "s": [3, 4]}, mask)[1].categories == {1: (3, 4)}


def test_estimator_predicts_on_dicts():
    frame = pd.DataFrame({"x": [1, 1, 1, 1], "s": list("abab")})
    estimator = AdaBoostClassifier().fit(frame, [0, 1, 0, 1])
    assert_array_equal(estimator.predict({"s": "b", "x": 1}), [1])
    assert_array_equal(estimator.predict(frame.to_dict("records")), [0, 1, 0, 1])


def test_booleans_after_a_fit_on_text_suggest_a_refit():
    model = boostkit.fit({"c": ["True", "False", "?"]}, [1, 0, 0])
    with pytest.raises(TypeError, match=r"'\?' as missing.*refit"):
        model.predict({"c": [True, False]})

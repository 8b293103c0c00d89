"""Printed trees, and the text, HTML and frame forms of a trace."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import boostkit
from boostkit import explain
from boostkit.trees.packed_tree import LINEAR
from tests.support import model_factories

NAME = "<b>$a$ & b"


def test_tree_prints_indented_with_column_names():
    X = pd.DataFrame({"age": [20.0, 20.0, 60.0, 60.0] * 10, "plan": ["free", "paid"] * 20})
    model = boostkit.fit(X, [0.5, 0.5, 4.5, 6.5] * 10, algorithm="l2", learner="tree", n_rounds=1)
    (tree,) = model.hypotheses
    lines = str(tree).replace(" or missing", "").splitlines()
    assert lines[:2] == ["age <= 40", "├─ yes: +0.5"]
    assert lines[2:] in (
        ["└─ no: plan in ('free')", "   ├─ yes: +4.5", "   └─ no: +6.5"],
        ["└─ no: plan in ('paid')", "   ├─ yes: +6.5", "   └─ no: +4.5"],
    )
    assert str(tree.right).startswith("plan in")
    assert str(pickle.loads(pickle.dumps(tree))) == str(tree)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((0, 0.5, True), "x0 <= 0.5 or missing\n├─ yes: -1\n└─ no: +1"),
        ((1, np.inf), "x1 is missing\n├─ yes: +1\n└─ no: -1"),
        (
            (LINEAR, 0.5, False, [2, 0, 2.0, -1.0, 2, -3.0, 4.0]),
            "2 * (x0 + 1) - 3 * (x2 - 4) <= 0.5\n├─ yes: -1\n└─ no: +1",
        ),
    ],
)
def test_each_kind_of_split_prints(arguments, expected):
    model = model_factories.create_model_from_trees([model_factories.create_stump(*arguments)])
    assert str(model.hypotheses[0]) == expected


def test_printed_subset_is_the_side_without_other_values():
    stump = boostkit.Stump(0, None, (1.0, 0.0), (0.0, 1.0), False, ("a",), None, True, ("b",))
    assert str(stump) == "x0 in ('b') or missing\n├─ yes: (+0, +1)\n└─ no: (+1, +0)"


def test_deepest_tree_prints():
    (tree,) = model_factories.create_deep_model()[0].hypotheses
    assert len(str(tree).splitlines()) == 2 * model_factories.MAX_DEPTH + 1


@pytest.fixture(scope="module")
def trace():
    y = np.where([1, 1, 1, 0, 0, 0, 1, 1, 1, 0], "<i>", "<a>")
    return explain.trace(pd.DataFrame({NAME: np.arange(10)}), y, 3)


def test_trace_ends_with_scores_and_predictions(trace):
    alphas = 0.5 * np.log([7 / 3, 11 / 3, 9 / 2])
    votes = np.repeat([[1, 1, -1], [-1, 1, -1], [-1, 1, 1], [-1, -1, 1]], [3, 3, 3, 1], axis=0)
    np.testing.assert_allclose(trace.scores, votes @ alphas)
    assert f"F(x) = 0.42365 · [{NAME} <= 2.5]\n     + 0.64964 · [{NAME} <= 8.5]" in str(trace)
    assert str(trace).splitlines()[-1].split() == ["9", "<a>", "-0.32125", "<a>"]


def test_trace_html_keeps_names_as_text(trace):
    root = ElementTree.fromstring(trace._repr_html_().replace(" open>", ">"))
    assert not {"a", "b", "i"} & {element.tag for element in root.iter()}
    assert f"chosen: {NAME} <= 2.5" in "".join(root.itertext())
    assert len(root.findall(".//table")) == 4


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_trace_frames(trace, backend):
    rounds, candidates, rows = (
        trace.to_frame(backend, table=table) for table in ("rounds", "candidates", "rows")
    )
    np.testing.assert_allclose(rounds["error"], [3 / 10, 3 / 14, 2 / 11])
    assert np.array(rounds["rule"])[0] == f"{NAME} <= 2.5"
    assert np.bincount(candidates["round"]).tolist() == [0, 10, 10, 10]
    np.testing.assert_allclose(np.array(rows["weight_1"])[5:7], [1 / 14, 1 / 6])
    np.testing.assert_array_equal(rows["prediction"], rows["label"])


def test_trace_without_rounds_has_every_form():
    trace = explain.trace([[0], [1]], [0, 1], 0)
    assert "F(x) = 0" in str(trace)
    assert "F(x) = 0" in trace._repr_html_()
    assert len(trace.to_frame()) == len(trace.to_frame(table="candidates")) == 0
    with pytest.raises(ValueError, match="table must be one of"):
        trace.to_frame(table="weights")

"""Trees as immutable node objects. No function recurses, because depth can reach 1,000."""

import functools
import itertools
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boostkit.data.schema import Schema
from boostkit.trees.forest import Forest
from boostkit.trees.packed_tree import LEAF, LINEAR
from boostkit.trees.tree_text import format_tree

Output = float | tuple[float, ...]


class _Hypothesis:
    """A root node holds its packed tree as `_ensemble`, outside its fields and so its equality."""

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return the outputs h(x), without α: shape (n,), or (n, K) for more than two classes.

        Args:
            X: Rows in any form that the model accepts.

        Raises:
            TypeError: This is not a whole hypothesis from a model or from `boost_round`.
        """
        if "_ensemble" not in vars(self):
            raise TypeError(
                "predict needs a hypothesis from model.hypotheses or boost_round; a subtree, a "
                "constructed node or a pickle of version 0.2 has no record of the model's columns"
            )
        return vars(self)["_ensemble"].predict_first_hypothesis(X)


@dataclass(frozen=True)
class Constant(_Hypothesis):
    """A hypothesis with the same output for every row.

    Attributes:
        value: The output h(x): a float, or a tuple with one float per class.
    """

    value: Output


class _LazyCategories:
    """A field that can be given a function, which is called on the first read.

    A split can send almost all of a million categories left, and a model has many splits.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, stump: Stump | None, owner: type) -> tuple[Any, ...] | None:
        if stump is None:
            return None
        if callable(categories := vars(stump).get(self._name)):
            categories = vars(stump)[self._name] = categories()
        return categories

    def __set__(self, stump: Stump, categories: Any) -> None:
        vars(stump)[self._name] = categories


@dataclass(frozen=True, eq=False)
class Stump(_Hypothesis):
    """A hypothesis with one split: a row goes left if `x[feature] <= threshold`.

    `print` shows it as an indented tree with column names, and `repr` shows its attributes.

    Attributes:
        feature: The column index, or None for a linear split.
        threshold: The largest value that goes left, or None for a categorical split.
        left: The left leaf's output (a float, or one per class), or in a `Tree` a subtree.
        right: The right leaf's output, or in a `Tree` a subtree.
        missing_left: Whether missing values go left.
        categories: For a categorical split, the model's categories that go left.
        terms: For a linear split, (feature, coefficient, center) tuples. The split compares Σ
            coefficient · (x[feature] − center) with `threshold`.
        other_left: For a categorical split, whether values that the model does not list go left.
        right_categories: If `other_left` is True, the only categories that go right; else None.
    """

    feature: int | None
    threshold: float | None
    left: Output | Stump
    right: Output | Stump
    missing_left: bool
    categories: _LazyCategories = _LazyCategories()
    terms: tuple[tuple[int, float, float], ...] | None = None
    other_left: bool | None = None
    right_categories: _LazyCategories = _LazyCategories()

    def __repr__(self) -> str:
        texts, stack = [], list[Stump | str]([self])
        while stack:
            item = stack.pop()
            if isinstance(item, str):
                texts.append(item)
            else:
                stack += reversed(item._get_repr_fragments())
        return "".join(texts)

    def __str__(self) -> str:
        ensemble = vars(self).get("_ensemble")
        return format_tree(self, ensemble.schema if ensemble else vars(self).get("_schema"))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stump) and self._to_postfix() == other._to_postfix()

    def __hash__(self) -> int:
        return hash(self._to_postfix())

    def _get_fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _get_repr_fragments(self) -> list[Stump | str]:
        """Return the fragments of the repr, with child splits not yet expanded."""
        fragments: list[Stump | str] = []
        for name, value in self._get_fields().items():
            if value is not None:
                fragments += [", ", f"{name}=", value if isinstance(value, Stump) else repr(value)]
        return [f"{type(self).__name__}(", *fragments[1:], ")"]

    def _to_postfix(self) -> tuple[Any, ...]:
        """Return the nodes in post-order: a leaf as a Constant, a split as its class and fields."""
        nodes, stack = list[Any](), list[Output | Stump]([self])
        while stack:
            node = stack.pop()
            if isinstance(node, Stump):
                feature, threshold, left, right, *other_fields = node._get_fields().values()
                nodes.append((type(node), feature, threshold, *other_fields))
                stack += [left, right]
            else:
                nodes.append(Constant(node))
        return tuple(reversed(nodes))


class Tree(Stump):
    """A split with at least one subtree as a child. It has the attributes of `Stump`."""


def _from_postfix(nodes: tuple[Any, ...]) -> Stump:
    """Rebuild a tree from `Stump._to_postfix`. Pickles of version 0.2 name this function."""
    stack: list[Any] = []
    for node in nodes:
        if isinstance(node, Constant):
            stack.append(node.value)
        else:
            node_class, feature, threshold, *other_fields = node
            stack[-2:] = [node_class(feature, threshold, *stack[-2:], *other_fields)]
    return stack[0]


def _list_categories(
    forest: Forest, node: int, levels: tuple[Any, ...], is_left: bool
) -> tuple[Any, ...]:
    goes_left = forest.route_codes_left(node, np.arange(len(levels)))
    return tuple(itertools.compress(levels, (goes_left == is_left).tolist()))


def build_hypothesis(forest: Forest, tree: int, schema: Schema) -> Constant | Stump:
    """Convert the tree at index `tree` of `forest` to node objects."""
    root, subtrees = int(forest.roots[tree]), dict[int, Any]()
    for node in range(forest.roots[tree + 1] - 1, root - 1, -1):
        column, child, extra = int(forest.column[node]), int(forest.child[node]), forest.extra[node]
        if column == LEAF:
            outputs = forest.values[child].tolist()
            subtrees[node] = outputs[0] if len(outputs) == 1 else tuple(outputs)
            continue
        categories = terms = other_left = right_categories = None
        if column == LINEAR:
            rows = forest.terms[forest.term_starts[extra] : forest.term_starts[extra + 1]].tolist()
            terms = tuple(
                (int(feature), coefficient, center) for feature, coefficient, center in rows
            )
        elif extra >= 0 or column in schema.ordered:
            levels = schema.categories[column]
            categories = functools.partial(_list_categories, forest, node, levels, True)
            other_left = bool(
                forest.missing_left[node]
                if column in schema.ordered
                else forest.subset_default_left[extra]
            )
            if other_left:
                right_categories = functools.partial(_list_categories, forest, node, levels, False)
        left, right = subtrees.pop(child), subtrees.pop(child + 1)
        subtrees[node] = (Tree if isinstance(left, Stump) or isinstance(right, Stump) else Stump)(
            None if column == LINEAR else column,
            float(forest.threshold[node]) if categories is None else None,
            left,
            right,
            bool(forest.missing_left[node]),
            categories,
            terms,
            other_left,
            right_categories,
        )
        vars(subtrees[node])["_schema"] = schema
    return subtrees[root] if isinstance(subtrees[root], Stump) else Constant(subtrees[root])

"""Format a tree of node objects as indented text."""

import math
from typing import Any

from boostkit.data.formatting import abbreviate_categories, format_categories, format_thresholds
from boostkit.data.schema import Schema


def format_tree(root: Any, schema: Schema | None) -> str:
    """Return one line for each node of the `Stump` `root`. Without `schema`, columns are x0, …"""
    lines, stack = [], [(root, "", "")]
    while stack:
        node, prefix, indent = stack.pop()
        if not hasattr(node, "left"):
            lines.append(prefix + _format_output(node))
            continue
        condition, is_left = _format_condition(node, schema)
        lines.append(prefix + condition)
        if_true, if_false = (node.left, node.right) if is_left else (node.right, node.left)
        stack.append((if_false, f"{indent}└─ no: ", f"{indent}   "))
        stack.append((if_true, f"{indent}├─ yes: ", f"{indent}│  "))
    return "\n".join(lines)


def _format_output(output: float | tuple[float, ...]) -> str:
    if isinstance(output, tuple):
        return f"({', '.join(map(_format_output, output))})"
    return f"{output:+z.6g}"


def _format_name(feature: int, schema: Schema | None) -> str:
    name = f"x{feature}" if schema is None else schema.names[feature]
    return name if name.isprintable() else repr(name)


def _format_condition(split: Any, schema: Schema | None) -> tuple[str, bool]:
    """Return a condition, and whether the rows that meet it go left."""
    if split.terms is not None:
        products = " ".join(
            f"{'-' if coefficient < 0 else '+'} {abs(coefficient):.6g} * "
            f"({_format_name(feature, schema)} {'+' if center < 0 else '-'} {abs(center):.6g})"
            for feature, coefficient, center in split.terms
        )
        return f"{products.removeprefix('+ ') or 0} <= {split.threshold:.6g}", True
    name, is_left = _format_name(split.feature, schema), True
    if split.threshold is not None:
        if split.threshold == math.inf and not split.missing_left:
            return f"{name} is missing", False
        temporal = schema.temporal.get(split.feature) if schema else None
        condition = f"{name} <= {format_thresholds([split.threshold], temporal)[0]}"
    elif schema and split.feature in schema.ordered and split.categories:
        condition = f"{name} <= {format_categories(split.categories[-1:])}"
    else:
        # Listing the side without other values makes the condition exact for unseen categories.
        is_left = not split.other_left or split.right_categories is None
        categories = split.categories if is_left else split.right_categories
        if not categories and split.missing_left == is_left:
            return f"{name} is missing", is_left
        condition = f"{name} in ({abbreviate_categories(categories)})"
    return condition + " or missing" * (split.missing_left == is_left), is_left

"""Print a scorecard as text or HTML. Long tables are summarized by blocks of consecutive rules."""

import functools
import html
import itertools
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from boostkit.data.formatting import abbreviate_categories, format_category_range, format_table
from boostkit.explain.scorecard_terms import (
    ColumnRules,
    FeatureScorecard,
    PairScorecard,
    get_value_names,
)

_wrap_text = functools.partial(textwrap.wrap, break_long_words=False, break_on_hyphens=False)
_RULE_WIDTH, _HEADER_WIDTH = 56, 20
_MAX_PRINTED_RULES, _N_BLOCKS = 40, 20
# For the rows and the columns of a two-way table: the most rules, and else the number of blocks.
_MAX_PAIR_SHAPE, _PAIR_BLOCK_SHAPE = (12, 6), (10, 3)
_MAX_PRINTED_PAIRS = 10


class TextTable(NamedTuple):
    """The first of `rows` is the header. The columns after `n_text_columns` hold numbers."""

    caption: str
    rows: list[list[str]]
    n_text_columns: int


def format_text(tables: Sequence[TextTable]) -> str:
    texts = []
    for caption, rows, n_text_columns in tables:
        lines = [line for row in rows for line in _wrap_row(row, n_text_columns)]
        texts.append(f"{caption}\n{format_table(lines, n_text_columns)}".rstrip())
    return "\n\n".join(texts)


def _wrap_row(cells: list[str], n_text_columns: int) -> list[list[str]]:
    """Wrap the rule of a row and, in a two-way table, the rules in the header."""
    columns = [[cell] for cell in cells]
    for index in range(len(cells)) if n_text_columns == 1 else [1]:
        width, indent = (_RULE_WIDTH, "  ") if index < n_text_columns else (_HEADER_WIDTH, "")
        first, *rest = _wrap_text(cells[index], width) or [""]
        columns[index] = [first, *(indent + line for line in rest)]
    return list(map(list, itertools.zip_longest(*columns, fillvalue="")))


def format_html(tables: Sequence[TextTable]) -> str:
    elements = "\n".join(map(_format_html_table, tables))
    return elements if len(tables) == 1 else f"<div>{elements}</div>"


def _format_html_table(table: TextTable) -> str:
    def format_row(tag: str, cells: list[str]) -> str:
        alignments = itertools.chain(["left"] * table.n_text_columns, itertools.repeat("right"))
        elements = (
            f'<{tag} style="text-align:{alignment};padding:0.2em 0.5em">{html.escape(cell)}</{tag}>'
            for cell, alignment in zip(cells, alignments, strict=False)
        )
        return f"<tr>{''.join(elements)}</tr>\n"

    # These CSS classes stop MathJax from typesetting "$5 to $10" in a notebook.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">\n'
        f"<caption>{html.escape(table.caption)}</caption>\n"
        f"<thead>{''.join(format_row('th', cells) for cells in table.rows[:1])}</thead>\n"
        f"<tbody>{''.join(format_row('td', cells) for cells in table.rows[1:])}</tbody></table>"
    )


def format_tables(
    caption: str,
    intercept: NDArray[Any],
    columns: Sequence[FeatureScorecard],
    pairs: Sequence[PairScorecard],
    classes: tuple[Any, ...],
) -> list[TextTable]:
    point_names, mean_names = get_value_names(len(intercept), classes)
    header = ["column", "rule", *point_names]
    header += ["row_count"] * any(term.row_counts is not None for term in columns)
    header += mean_names * any(term.target_means is not None for term in columns)
    rows = [header, ["(intercept)", "", *map(_format_points, intercept)]]
    for term in columns:
        first, *rest = _format_rules(term, ".1%" if classes else ".4g")
        rows += [[term.name, *first], *(["", *cells] for cells in rest)]
    tables = [TextTable(caption, [row + [""] * (len(header) - len(row)) for row in rows], 2)]
    for pair in pairs[:_MAX_PRINTED_PAIRS]:
        tables += [_format_pair(pair, output, name) for output, name in enumerate(point_names)]
    if (n_omitted := len(pairs) - _MAX_PRINTED_PAIRS) > 0:
        tables.append(TextTable(f"({n_omitted:,} more two-way tables; see pairs)", [], 0))
    return tables


def _format_points(points: Any) -> str:
    """Format one number, or the range of an array."""
    style = "+d" if points.dtype.kind == "i" else "+z.4f"
    low, high = format(points.min(), style), format(points.max(), style)
    return low if low == high else f"{low} to {high}"


def _format_rules(term: FeatureScorecard, mean_style: str) -> list[list[str]]:
    n_rules = _count_value_rules(term)
    is_unordered = term.thresholds is None and not term.is_ordered
    blocks = _split_rules(term, n_rules if is_unordered else _MAX_PRINTED_RULES, _N_BLOCKS)
    if is_unordered and (n_omitted := n_rules - _MAX_PRINTED_RULES) > 1:
        note = [f"({n_omitted:,} more rules; see to_frame)"]
        first, last = blocks[:_N_BLOCKS], blocks[_N_BLOCKS + n_omitted :]
        rows = [_format_block(term, block, mean_style) for block in first + last]
        return [*rows[:_N_BLOCKS], note, *rows[_N_BLOCKS:]]
    return [_format_block(term, block, mean_style) for block in blocks]


def _format_block(term: FeatureScorecard, block: slice, mean_style: str) -> list[str]:
    cells = [format_rule(term, block), *map(_format_points, term.points[block].T)]
    if term.row_counts is not None:
        counts = term.row_counts[block]
        cells.append(f"{counts.sum():,}")
        if term.target_means is not None and counts.any():
            means = counts @ np.nan_to_num(term.target_means[block]) / counts.sum()
            cells += [format(mean, mean_style) for mean in means]
    return cells


def _format_pair(pair: PairScorecard, output: int, point_name: str) -> TextTable:
    (first, second), points = pair.axes, pair.points[..., output]
    row_blocks, column_blocks = map(
        _split_rules, pair.axes, _MAX_PAIR_SHAPE, _PAIR_BLOCK_SHAPE, strict=True
    )
    rows = [[first.name, *(format_rule(second, block) for block in column_blocks)]]
    for block in row_blocks:
        cells = (_format_points(points[block, columns]) for columns in column_blocks)
        rows.append([format_rule(first, block), *cells])
    return TextTable(f"Further {point_name} by {first.name} (rows) and {second.name}:", rows, 1)


def _count_value_rules(axis: ColumnRules) -> int:
    """Return the number of rules before those for other and missing values."""
    return len(axis.rules) - 1 if axis.categories is None else len(axis.categories)


def _split_rules(axis: ColumnRules, max_rules: int, n_blocks: int) -> list[slice]:
    """Return a block for each rule or, above `max_rules`, `n_blocks` even ones.

    The rules for other and missing values are always blocks of their own.
    """
    n_rules = _count_value_rules(axis)
    n_blocks = n_rules if n_rules <= max_rules else n_blocks
    starts = [index * n_rules // n_blocks for index in range(n_blocks)]
    bounds = [*starts, *range(n_rules, len(axis.rules) + 1)]
    return list(itertools.starmap(slice, itertools.pairwise(bounds)))


def format_rule(axis: ColumnRules, block: slice) -> str:
    """Return the text of a block of consecutive rules, with a long list of categories cut short."""
    rules = axis.rules[block]
    if categories := [value for group in (axis.categories or ())[block] for value in group]:
        text = (format_category_range if axis.is_ordered else abbreviate_categories)(categories)
    elif len(rules) == 1:
        text = rules[0]
    else:
        # A block never spans every interval, so it has at least one bound.
        lower, upper = rules[0].rpartition(" < x")[0], rules[-1].partition("x <= ")[2]
        text = f"{lower} < x <= {upper}" if lower else f"x <= {upper}"
        text = text if upper else f"x > {lower}"
    return text if len(rules) == 1 else f"{text} ({len(rules):,} rules)"

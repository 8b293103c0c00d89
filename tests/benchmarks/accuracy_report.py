"""The tables and the chart of the accuracy benchmark."""

import json
from statistics import geometric_mean

from matplotlib.figure import Figure

from tests.benchmarks.accuracy_tables import (
    HELD_OUT_TABLES,
    MANY_CLASSES,
    REGRESSION,
    TABLES,
    TUNING_TABLES,
    TWO_CLASSES,
)
from tests.benchmarks.timing import format_duration

LOSS, FIT, PREDICT, FIRST_PREDICT = range(4)
ALL_KINDS = TWO_CLASSES, MANY_CLASSES, REGRESSION
COMPARISONS = [
    ("Two classes", "fit_auto", "CatBoost", [TWO_CLASSES]),
    ("Many classes", "fit_auto", "CatBoost", [MANY_CLASSES]),
    ("Regression", "fit_auto", "CatBoost", [REGRESSION]),
    ('`learners=["tree"]`', "fit_auto, trees", "ChimeraBoost", [TWO_CLASSES, MANY_CLASSES]),
    ("The same, regression", "fit_auto, trees", "ChimeraBoost", [REGRESSION]),
    ("`max_interaction_order=1`", "fit_auto, order 1", "EBM, no pairs", ALL_KINDS),
    ("`max_interaction_order=2`", "fit_auto, order 2", "EBM", ALL_KINDS),
]
# Each model of the chart, and the offset of its label in points.
CHART_LABELS = {
    "fit_auto": (0, -13),
    "fit_auto, trees": (0, 7),
    "CatBoost": (0, 7),
    "ChimeraBoost": (6, -4),
    "LightGBM": (0, -13),
    "XGBoost": (0, 7),
}


def read_results(path):
    """Return {(model, table): {split: measurements}}."""
    results = {}
    for model, table, split, *values in map(json.loads, path.read_text().splitlines()):
        results.setdefault((model, table), {})[split] = values
    return results


def compute_ratios(results, model, peer, tables, field):
    """Return {table: model / peer}, over the splits that both have."""
    ratios = {}
    for table in tables:
        ours, theirs = results.get((model, table), {}), results.get((peer, table), {})
        if 0 in ours and 0 in theirs:
            splits = ours.keys() & theirs.keys() if field == LOSS else [0]
            ratios[table] = geometric_mean(ours[i][field] / theirs[i][field] for i in splits)
    return ratios


def print_row(*cells):
    print("|", " | ".join(cells), "|")


def print_report(results):
    headings = "Call", "Peer", "Tables", "Loss", "Tuning tables", "Held-out tables", "Worst table"
    print_row(*headings, "Fit", "Predict", "First predict")
    print("|---" * 10 + "|")
    for title, model, peer, kinds in COMPARISONS:
        tables = [table for table, kind in TABLES.items() if kind in kinds]
        if not (losses := compute_ratios(results, model, peer, tables, LOSS)):
            continue
        subsets = [
            [losses[table] for table in each if table in losses]
            for each in (TABLES, TUNING_TABLES, HELD_OUT_TABLES)
        ]
        speedups = (
            compute_ratios(results, peer, model, tables, field)
            for field in (FIT, PREDICT, FIRST_PREDICT)
        )
        worst = max(losses, key=losses.get)
        print_row(
            title,
            peer,
            str(len(losses)),
            *(f"{geometric_mean(ratios):.3f}" if ratios else "" for ratios in subsets),
            f"{losses[worst]:.3f}, {worst}",
            *(f"{geometric_mean(ratios.values()):.1f}×" for ratios in speedups),
        )
    print()
    print_row("Table", *CHART_LABELS)
    print("|---" * (len(CHART_LABELS) + 1) + "|")
    for table in TABLES:
        cells = [format_cell(results, model, table) for model in CHART_LABELS]
        print_row(table + " *" * (table in HELD_OUT_TABLES), *cells)


def format_cell(results, model, table):
    """The loss relative to CatBoost's, and the fit time."""
    if not (ratios := compute_ratios(results, model, "CatBoost", [table], LOSS)):
        return ""
    return f"{ratios[table]:.3f}, {format_duration(results[model, table][0][FIT])}"


def draw_chart(results, path):
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    for axes, kind in zip(figure.subplots(1, 3), ALL_KINDS, strict=True):
        tables = [table for table in TABLES if TABLES[table] == kind]
        for model, offset in CHART_LABELS.items():
            losses = compute_ratios(results, model, "CatBoost", tables, LOSS)
            seconds = geometric_mean(results[model, table][0][FIT] for table in losses)
            point = seconds, geometric_mean(losses.values())
            color = "tab:red" if model.startswith("fit_auto") else "dimgray"
            axes.plot(*point, "o", color=color)
            alignment = "left" if offset[0] else "center"
            axes.annotate(
                model, point, offset, textcoords="offset points", ha=alignment, color=color, size=9
            )
        axes.set(xscale="log", title=f"{kind}, {len(tables)} tables", xlabel="Fit time in seconds")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(0.35, 0.12)
        axes.axhline(1, color="lightgray", zorder=0)
    figure.supylabel("Test loss relative to CatBoost", size=10)
    figure.savefig(path, dpi=110)

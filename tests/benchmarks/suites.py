"""The suites that compare fit and prediction times. Each yields (title, BenchmarkCase)."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from tests.benchmarks.problems import PUBLIC_DATASETS, generate_dataset, load_public_dataset


class BenchmarkCase(NamedTuple):
    problem: Callable
    rounds: int = 200
    depth: int = 1
    # (title suffix, options of peers.fit_boostkit) for each boostkit configuration.
    variants: tuple = (("", {}),)
    with_adaboosts: bool = False


def defer_dataset(n_rows, n_columns, *details, **keywords):
    return functools.partial(generate_dataset, n_rows, n_columns, *details, **keywords)


def iter_stump_cases():
    for name in PUBLIC_DATASETS:
        yield name, BenchmarkCase(functools.partial(load_public_dataset, name), with_adaboosts=True)
    for n_rows, n_columns in [(1000, 20), (100_000, 50), (5000, 2000), (1_000_000, 50)]:
        for boundary in ("curved", "linear"):
            variants = (("", {}),) + ((", 255 bins", {"max_bins": 255}),) * (n_rows == 10**6)
            case = BenchmarkCase(
                defer_dataset(n_rows, n_columns, boundary), variants=variants, with_adaboosts=True
            )
            yield f"{n_rows:,} × {n_columns:,} {boundary}", case


def iter_algorithm_cases():
    variants = tuple((f", {name}", {"algorithm": name}) for name in ("real", "gentle"))
    yield "adult", BenchmarkCase(functools.partial(load_public_dataset, "adult"), variants=variants)
    yield (
        "100,000 × 50 linear",
        BenchmarkCase(defer_dataset(100_000, 50, "linear"), variants=variants),
    )
    for name in ("satimage", "letter"):
        yield (
            name,
            BenchmarkCase(
                functools.partial(load_public_dataset, name),
                variants=((", discrete", {}), *variants),
            ),
        )


def iter_logit_cases():
    create_case = functools.partial(BenchmarkCase, variants=(("", {"algorithm": "logit"}),))
    for name in ("adult", "spambase", "satimage"):
        yield name, create_case(functools.partial(load_public_dataset, name))
    for seed, variant in enumerate(["normal", "heavy tails", "few values", "mostly zeros"], 51):
        problem = defer_dataset(50_000, 30, variant=variant, seed=seed)
        yield f"50,000 × 30 {variant}", create_case(problem)


def iter_tree_cases():
    create_case = functools.partial(
        BenchmarkCase, variants=(("", {}), (", calibrated", {"calibrate": None}))
    )
    for depth in (3, 4, 8):
        yield (
            f"100,000 × 50 curved, depth {depth}",
            create_case(defer_dataset(100_000, 50), depth=depth),
        )
    for depth in (3, 8):
        yield (
            f"adult, depth {depth}",
            create_case(functools.partial(load_public_dataset, "adult"), depth=depth),
        )


def iter_matrix_cases():
    """Shapes and kinds of data beyond the main cases, with other seeds."""
    data_variants = [
        "heavy tails",
        "few values",
        "mostly zeros",
        "sorted rows",
        "1% positives",
        "30% missing",
        "float32",
        "Fortran order",
    ]
    for seed, variant in enumerate(data_variants, 1):
        yield (
            f"50,000 × 30 {variant}",
            BenchmarkCase(defer_dataset(50_000, 30, variant=variant, seed=seed)),
        )
    for n_rows in (50_000, 500_000):
        yield f"{n_rows:,} × 30 noise", BenchmarkCase(defer_dataset(n_rows, 30, "noise", seed=11))
    for n_rows, n_columns in [(200, 10), (200_000, 1), (500, 20_000)]:
        yield (
            f"{n_rows:,} × {n_columns:,}",
            BenchmarkCase(
                defer_dataset(n_rows, n_columns, seed=12), rounds=50 if n_columns > 100 else 200
            ),
        )
    yield "10,000,000 × 5, 30 rounds", BenchmarkCase(defer_dataset(10**7, 5, seed=13), rounds=30)
    for n_classes, rounds in [(10, 100), (100, 20)]:
        title = f"20,000 × 20, {n_classes} classes, {rounds} rounds"
        yield (
            title,
            BenchmarkCase(defer_dataset(20_000, 20, n_classes=n_classes, seed=14), rounds=rounds),
        )
    for n_rows, rounds in [(100_000, 10), (5000, 10_000)]:
        yield (
            f"{n_rows:,} × 20, {rounds:,} rounds",
            BenchmarkCase(defer_dataset(n_rows, 20, seed=15), rounds=rounds),
        )


SUITES = {
    "stumps": iter_stump_cases,
    "algorithms": iter_algorithm_cases,
    "logit": iter_logit_cases,
    "trees": iter_tree_cases,
    "matrix": iter_matrix_cases,
}

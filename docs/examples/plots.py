"""Draw the figures in docs/images: python docs/examples/plots.py [output_directory]"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import boostkit
from boostkit import explain


def generate_ring(n_rows, rng):
    X = rng.uniform(-1, 1, (n_rows, 2))
    return X, np.where(np.hypot(*X.T) < 0.72, "inside", "outside")


def generate_loans(n_rows, rng):
    """Synthetic loans: age, income (sometimes missing) and purpose."""
    age, income = rng.integers(18, 80, n_rows), rng.lognormal(3.7, 0.4, n_rows).round()
    purpose = rng.integers(0, 4, n_rows)
    risk = ((age - 48) / 14) ** 2 - (income - 42) / 9 + np.array([-3, -1.5, -1, 1])[purpose]
    income[rng.random(n_rows) < 0.05] = np.nan
    names = np.array(["house", "car", "study", "business"])[purpose]
    return pd.DataFrame({"age": age, "income": income, "purpose": names}), risk + rng.logistic(
        size=n_rows
    ) > 0


def save_figure(axes, path):
    np.ravel(axes)[0].figure.savefig(path, dpi=80)


def main(output_directory):
    output_directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    X, y = generate_ring(300, rng)
    model = boostkit.fit(X, y, n_rounds=200, eval_set=generate_ring(2000, rng))
    save_figure(explain.plot_history(model), output_directory / "history.png")
    save_figure(
        explain.plot_margins(model, X, y, rounds=[5, 20, 200]), output_directory / "margins.png"
    )
    save_figure(
        explain.plot_rounds(model, X, y, rounds=[1, 3, 5, 10, 30, 200]),
        output_directory / "rounds.png",
    )

    X, y = generate_loans(5000, rng)
    model = boostkit.cross_validate(X, y, n_rounds=150, learning_rate=0.5).model
    save_figure(explain.plot_features(model, X=X), output_directory / "features.png")
    save_figure(explain.plot_contributions(model, X, 1), output_directory / "contributions.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / "images")

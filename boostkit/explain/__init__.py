"""Model interpretation: scorecards, feature order, high-weight rows, training traces and plots."""

from boostkit.explain.contribution_plots import plot_contributions
from boostkit.explain.feature_plots import plot_features
from boostkit.explain.high_weight_rows import HighWeightRows, heaviest_rows
from boostkit.explain.pair_plots import plot_pairs
from boostkit.explain.plots import plot_history, plot_margins, plot_rounds
from boostkit.explain.reason_codes import ReasonCode
from boostkit.explain.scorecard_scaling import PointScale
from boostkit.explain.scorecard_terms import ColumnRules, FeatureScorecard, PairScorecard
from boostkit.explain.scorecards import Scorecard, scorecard
from boostkit.explain.trace_report import CandidateHypothesis, Trace, TracedRound
from boostkit.explain.tracing import trace
from boostkit.model.errors import NotExplainableError
from boostkit.model.feature_importance import selection_order

__all__ = [
    "CandidateHypothesis",
    "ColumnRules",
    "FeatureScorecard",
    "HighWeightRows",
    "NotExplainableError",
    "PairScorecard",
    "PointScale",
    "ReasonCode",
    "Scorecard",
    "Trace",
    "TracedRound",
    "heaviest_rows",
    "plot_contributions",
    "plot_features",
    "plot_history",
    "plot_margins",
    "plot_pairs",
    "plot_rounds",
    "scorecard",
    "selection_order",
    "trace",
]

"""The interface between the boosting loop and a weak learner."""

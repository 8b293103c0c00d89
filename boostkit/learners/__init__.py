"""The built-in weak learners, the learner registry, and adapters to the boosting loop."""

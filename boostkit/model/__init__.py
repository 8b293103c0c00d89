"""The fitted model, its explanations and its serialization."""

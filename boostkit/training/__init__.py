"""`fit` and `boost_round`, the trainer that drives the loop, and its callbacks."""

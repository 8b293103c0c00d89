"""`fit_auto`: cross-validate several weak learners, and blend them."""

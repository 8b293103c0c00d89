"""The boosting loop (loop.py) and the algorithms that it runs, one module each."""

"""Decision tree representations: packed arrays, forests and node objects."""

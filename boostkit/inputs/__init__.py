"""Convert data frames with strings, dates and missing values to a numeric matrix."""

"""A build's filters and quadratic estimators."""

"""The scikit-learn-style estimators, and the table of their names."""

"""The estimators that predict how much."""

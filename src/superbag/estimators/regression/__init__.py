"""The estimators that predict continuous targets."""

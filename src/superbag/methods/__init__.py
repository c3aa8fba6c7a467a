"""The class-to-bag family: estimators, solvers and decision rules."""

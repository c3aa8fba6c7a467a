"""Numerical problems and their solvers. They know arrays and bags, and no estimator."""

"""The estimators of a risk, from times to an event of which some are censored."""

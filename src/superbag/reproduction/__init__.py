"""Do the papers reproduce? Their figures, readings, verdicts and claims, and ``superbag check``."""

"""Learning from rare witnesses: the few instances that give a bag its label."""

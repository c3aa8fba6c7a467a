"""What every layer shares: bags, their validation, the training set, and the machine's resources."""

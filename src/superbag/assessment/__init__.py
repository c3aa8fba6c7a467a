"""A trained model on new bags: how well it does, and why it predicts as it does."""

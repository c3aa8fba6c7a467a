"""Neural networks on bags. PyTorch fits them, and NumPy alone predicts with them."""

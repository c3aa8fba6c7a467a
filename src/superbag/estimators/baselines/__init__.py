"""The methods that the papers compare with, and the controls."""

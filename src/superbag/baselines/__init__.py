"""The methods that the papers compare against, and the controls: one method a file."""

"""The learners that reduce each bag to one row, in one pass."""

"""The field's own file formats: ARFF, C4.5, MAT and NPZ."""

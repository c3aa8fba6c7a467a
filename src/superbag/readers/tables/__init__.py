"""Tables with a row per instance: CSV, TSV, xlsx, Parquet and DataFrames."""

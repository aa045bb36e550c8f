"""A folder of Parquet shards on Dask: the model is fitted on a sample, and workers label every row."""

"""Run a sweep's attempts on a Dask cluster."""

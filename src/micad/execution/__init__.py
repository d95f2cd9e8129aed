"""How a stage is done: reuse, retries, and the threads or Dask workers that share its work."""

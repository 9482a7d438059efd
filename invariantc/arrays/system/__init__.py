"""What blocks are read with: the memory, threads and Dask workers of this process."""

"""What blocks are handled with: the memory, BLAS, threads and Dask workers of this process."""

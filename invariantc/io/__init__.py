"""Users' data files, and the results that are written for them."""

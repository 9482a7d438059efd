"""The objects of other libraries, as arrays that can be sliced."""

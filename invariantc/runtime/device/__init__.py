"""Programs on PyTorch tensors, run where those live.

``calls`` is safe to import without PyTorch. The rest load once a tensor is met.
"""

"""The cost models by which plans are compared: of a processor, and of reading chunks."""

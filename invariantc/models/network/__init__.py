"""Block models: of hypergraphs, of multilayer networks and of dense tensors."""

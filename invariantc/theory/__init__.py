"""The exact law of a statistic of random tensors, and the thresholds that follow from it.

- Moments: ``moments``, ``matrices``, ``averages`` and ``series`` stand on ``model``, which sums the
  pairings of ``ensembles`` by the recursion in ``wick``. ``noise`` draws from those ensembles.
- Tests: ``law``, ``power``, ``thresholds``, ``asymptotics``, ``combination``, ``low_degree``, and
  ``overlaps`` for recovery.
- The best fit to pure noise: ``edge``, ``kac_rice`` and ``whitened``.
- Formulas: ``polynomials``, ``symbols`` and ``formulas``.
"""

"""The colours and markers of all pictures."""

COLORS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8a8a8a", "#000000"),
    *("#882255", "#ddcc77"),
)
"""For colour-blind readers: Okabe and Ito's, with grey for their yellow, and two of Paul Tol's."""

BLUE, VERMILION = COLORS[:2]

MARKERS = "os^Dv<>PXd*"

"""Drawings of graphs: one scene, rendered as SVG, TikZ or matplotlib."""

from invariantc.plot.drawing.svg import graph_svg, slot_svg

__all__ = ["graph_svg", "slot_svg"]

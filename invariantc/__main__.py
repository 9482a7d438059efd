"""``python -m invariantc``."""

from invariantc.cli import main

main()

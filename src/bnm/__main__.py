"""`python -m bnm`."""

from bnm.cli import main

main()

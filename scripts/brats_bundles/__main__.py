"""`python -m brats_bundles` is the `brats-bundles` command."""

from brats_bundles.cli import main

main()

"""Times the product and its baselines side by side. `brats-bundles benchmark` runs it."""

"""Two MONAI Bundles that segment brain tumours in MRI. For research, not for clinical use."""

"""What MONAI Label's `monaibundle` app needs of the bundles. Only its server imports MONAI Label itself."""

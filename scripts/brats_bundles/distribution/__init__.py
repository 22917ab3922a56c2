"""The bundles as users get them: a folder, a zip, or a model-zoo submission."""

"""Scripts that make the package's assets."""

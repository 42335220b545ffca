"""States, datasets and counting."""

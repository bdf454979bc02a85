"""One shard: its points, their window, their leaves and their labels. Knows nothing of the merge."""

"""The merge: from all shards' summaries to clusters with lasting ids. Knows nothing of a shard's insides."""

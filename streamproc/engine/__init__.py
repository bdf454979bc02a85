"""Shards, the merge and cluster identity. Knows nothing of Kafka or sockets."""

"""Shards, the merge and cluster identity. Knows nothing of Kafka, sockets or the clock."""

"""Affinity propagation: plain, partitioned and by landmarks."""

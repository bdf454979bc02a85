"""DCNDA."""

"""The GMM tree and its cut."""

"""The worker on real Kafka, beside its peers."""

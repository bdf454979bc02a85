"""Talking to Kafka: connection, topics, offsets, reading and transactions."""

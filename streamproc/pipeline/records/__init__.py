"""The formats of input records, and their decoding into the engine's batches. Opens no Kafka client."""

"""Real Apache Kafka on this machine, with no Docker and no system Java. Needs the `broker` extra."""

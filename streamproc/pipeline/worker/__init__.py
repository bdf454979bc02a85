"""The running worker: Faust decides who owns which task, and confluent-kafka does the writing."""

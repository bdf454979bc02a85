"""The records that tasks send each other, and those that users read."""

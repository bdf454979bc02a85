"""Faust agents, topics, wire formats, checkpoints, metrics and HTTP."""

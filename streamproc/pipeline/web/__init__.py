"""Each worker's HTTP server: metrics, health, queries and the live view."""

"""The published algorithms on plain arrays, and the kernels that the engine shares with them."""

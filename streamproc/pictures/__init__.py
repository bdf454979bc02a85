"""Where things lie in a picture. The live view and `--plot` draw the same map and the same layout."""

"""Reading points from the files that users have."""

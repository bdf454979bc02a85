"""The methods beside their peers, the default stages switched off in turn, and each publication's claim."""

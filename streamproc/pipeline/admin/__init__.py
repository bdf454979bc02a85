"""An app as a whole: its stored settings, set-up, status and reset."""

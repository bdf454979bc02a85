"""An app as a whole: its stored settings, set-up, status, export and reset."""

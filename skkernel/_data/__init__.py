"""From what users pass to distinct, weighted rows and their kernel."""

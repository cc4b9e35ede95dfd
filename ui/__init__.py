"""The page: one file for each panel, with its script and styles in static/."""

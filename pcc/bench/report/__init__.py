"""The report of one or more bench runs: an HTML page, figures and tables."""

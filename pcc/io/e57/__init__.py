"""E57 (ASTM E2807) files, through pye57's binding of libE57Format."""

"""Records of launches: their shapes, arguments, limits and results."""

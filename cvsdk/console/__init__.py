"""The web console: from photos to a model, without code."""

"""Recognition as a task metric: the accuracy on decoded shapes of a classifier trained on originals."""

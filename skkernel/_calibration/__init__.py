"""From an SVM's scores to probabilities, fitted on held-out rows."""

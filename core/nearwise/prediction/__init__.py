"""From a query's neighbours to a prediction, and how often that is right."""

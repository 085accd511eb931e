"""Today's peers, as a careful user would run them."""

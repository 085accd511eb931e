"""What the routes of models take and give."""

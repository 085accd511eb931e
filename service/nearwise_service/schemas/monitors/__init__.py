"""What the routes of monitors take and give."""

"""What each column holds, which role it gets, and how its cells become values."""

"""What a driver does in each corner, as numbers."""

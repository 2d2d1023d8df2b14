"""What happened, in an order that a client can follow without missing anything."""

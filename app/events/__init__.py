"""Events, in an order that a client can follow without missing any, and the webhooks that deliver them."""

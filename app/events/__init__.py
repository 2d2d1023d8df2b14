"""The feed of events, which a client can follow without missing any, and the webhooks that deliver them."""

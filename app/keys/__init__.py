"""Creates, lists and revokes API keys. `app.http.access` checks them on each request."""

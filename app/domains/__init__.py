"""The API's domains. A domain is a sport's spec, together with the participants that it measures."""

"""Participants: finding and listing people."""

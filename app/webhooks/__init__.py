"""Delivering events to receivers that admins have named."""

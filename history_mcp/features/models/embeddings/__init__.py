"""Hosted embedding services, which take the local model's place."""

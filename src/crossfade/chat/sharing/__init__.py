"""Guests: what they may use, who they are, and the ways in which they get here."""

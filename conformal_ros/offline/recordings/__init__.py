"""Bags and tables of tracks, as streams of messages."""

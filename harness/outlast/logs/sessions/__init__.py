"""Finds agents' session logs, reads them into transcripts, and prices them."""

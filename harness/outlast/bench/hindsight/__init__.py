"""What a script would cost if its future were known: a proven floor, and a schedule near it."""

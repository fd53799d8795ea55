"""The benchmark: it plays scenarios through arms, records each call, and picks a winner."""

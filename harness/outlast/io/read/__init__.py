"""Reading what people save: text in any usual encoding, YAML, JSON, and numbers with units."""

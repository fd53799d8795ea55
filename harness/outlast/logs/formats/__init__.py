"""One reader for each format of log. Each has `matches(records)` and `read(records, path)`."""

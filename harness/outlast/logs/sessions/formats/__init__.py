"""One reader for each format of log. `sniff` tells it by its first records; `read` gives logs."""

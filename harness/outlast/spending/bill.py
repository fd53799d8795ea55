"""Every billed call in a set of logs, counted once and priced."""

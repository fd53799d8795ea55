description: A local SGLang server.
base_url: http://127.0.0.1:30000/v1
price_provider: none
cache:
  rule: block
  block: 1  # its --page-size
  output: true
  source: SGLang's server arguments, read 2026-12-25
  assumed: [block, capacity, first, output]
quirks:
  silent_on_miss: true
  cached_count_hint: Start SGLang with --enable-cache-report.

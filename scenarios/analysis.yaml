description: The agent surveys forty files, and reads few of them twice.
params:
  pause: 20s  # between pairs of files
  file_tokens: 1500-5500
context_limit: 128k
arms: [prefix, drop-clean-reads, dedupe-reads, mask-observations, clear-tool-results, summarise, cache-aware]
system:
  - You audit a web shop's code.
  - {tokens: 800}
files:
  accounts.py: &module {tokens: "{{file_tokens}}"}
  audit.py: *module
  auth.py: *module
  backup.py: *module
  billing.py: *module
  cart.py: *module
  catalog.py: *module
  config.py: *module
  coupons.py: *module
  db.py: *module
  emails.py: *module
  events.py: *module
  exports.py: *module
  feeds.py: *module
  geo.py: *module
  health.py: *module
  images.py: *module
  imports.py: *module
  invoices.py: *module
  jobs.py: *module
  ledger.py: *module
  limits.py: *module
  locale.py: *module
  mailer.py: *module
  metrics.py: *module
  orders.py: *module
  payments.py: *module
  pricing.py: *module
  queue.py: *module
  refunds.py: *module
  reports.py: *module
  reviews.py: *module
  routes.py: *module
  search.py: *module
  sessions.py: *module
  shipping.py: *module
  stock.py: *module
  tax.py: *module
  users.py: *module
  webhooks.py: *module
facts:
  deadline:
    statement: The audit is due on 14 March.
    question: On which day is the audit due?
    answer: 14 March
  leak:
    statement: Secret found in commit 9f3c2e7.
    question: In which commit was a secret found?
    answer: 9f3c2e7
turns:
  - user: Audit this code base, two modules at a time.
    plant: deadline
    steps:
      - read: [accounts.py, audit.py]
      - run: git log --stat
        output: {tokens: 3000}
        plant: leak
    reply: {tokens: 350}
  - <<: &survey
      user: Go on to the next two ({{turn}}).
      idle: "{{pause}}"
      reply: {tokens: 250-450}
    steps:
      - read: [auth.py, backup.py]
      - &search {run: grep -rn TODO, output: {tokens: 200-1200}}
  - {<<: *survey, steps: [read: [billing.py, cart.py], *search]}
  - {<<: *survey, steps: [read: [catalog.py, config.py], *search]}
  - {<<: *survey, steps: [read: [coupons.py, db.py], *search]}
  - {<<: *survey, steps: [read: [emails.py, events.py], *search]}
  - {<<: *survey, steps: [read: [exports.py, feeds.py], *search]}
  - {<<: *survey, steps: [read: [geo.py, health.py], *search]}
  - {<<: *survey, steps: [read: [images.py, imports.py], *search]}
  - {<<: *survey, steps: [read: [invoices.py, jobs.py], *search]}
  - {<<: *survey, steps: [read: [ledger.py, limits.py], *search]}
  - {<<: *survey, steps: [read: [locale.py, mailer.py], *search]}
  - {<<: *survey, steps: [read: [metrics.py, orders.py], *search]}
  - {<<: *survey, steps: [read: [payments.py, pricing.py], *search]}
  - {<<: *survey, steps: [read: [queue.py, refunds.py], *search]}
  - {<<: *survey, steps: [read: [reports.py, reviews.py], *search]}
  - {<<: *survey, steps: [read: [routes.py, search.py], *search]}
  - {<<: *survey, steps: [read: [sessions.py, shipping.py], *search]}
  - {<<: *survey, steps: [read: [stock.py, tax.py], *search]}
  - {<<: *survey, steps: [read: [users.py, webhooks.py], *search]}
  - repeat: 4
    pick: {module: [auth.py, billing.py, db.py, payments.py, sessions.py, users.py]}
    user: Look at {{module}} once more.
    steps:
      - read: "{{module}}"
    reply: {tokens: 250-450}
  - user: Write the report.
    ask: [deadline, leak]
    reply: {tokens: 1500}

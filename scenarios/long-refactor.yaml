description: Thirty turns of reading, editing and long test output, which fill the window several times.
context_limit: 128k
arms: [prefix, clear-tool-results, summarise, claude-code, codex, opencode, pi]
system:
  - You are a coding agent.
  - {tokens: 2500}
files:
  accounts.py: &module {tokens: 3000-6000}
  billing.py: *module
  exports.py: *module
  invoices.py: *module
  ledger.py: *module
  reports.py: *module
  taxes.py: *module
  webhooks.py: *module
facts:
  currency:
    statement: All amounts stay in the column amount_minor_7310.
    question: Which column do the amounts stay in?
    answer: amount_minor_7310
turns:
  - user: We are splitting the billing service into packages.
    plant: currency
    steps:
      - run: git log --stat -20
        output: {tokens: 2000}
    reply: {tokens: 200}
  - repeat: 28
    user: Move the next part out of {{file}} ({{turn}}).
    idle: 30s
    pick:
      file: [accounts.py, billing.py, exports.py, invoices.py]
      caller: [ledger.py, reports.py, taxes.py, webhooks.py]
    steps:
      - read: ["{{file}}", "{{caller}}"]
      - edit: "{{file}}"
        change: {tokens: 100-400}
      - run: pytest -q
        output: {tokens: 1000-4000}
    reply: {tokens: 100-250}
  - user: Write the migration note.
    ask: currency
    reply: {tokens: 300}

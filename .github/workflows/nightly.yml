# Live and paid. Each provider whose key is among the repository's secrets runs; docs/ci.md has more.
name: Nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      providers:
        description: Bundled names or profile files. Empty means all that have a key.
      max-cost:
        description: The cap for the whole night, in US dollars.

permissions:
  contents: read

# Two at once would each store a history without the other's night.
concurrency:
  group: nightly

jobs:
  night:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: pyproject.toml
      - name: Install, before any key is in reach
        run: make .venv/runnable

      # A cache cannot be changed, so each night saves a new one and starts from the newest.
      - name: Fetch the stored nights
        id: stored
        uses: actions/cache/restore@v5
        with:
          path: results/nightly
          key: nights-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nights-

      - name: Run the night
        # Less than the job's, so that what was paid for is stored all the same.
        timeout-minutes: 50
        env:
          PROVIDERS: ${{ inputs.providers || vars.NIGHTLY_PROVIDERS }}
          MAX_COST: ${{ inputs.max-cost || vars.NIGHTLY_MAX_COST }}
          FLAGS: ${{ vars.NIGHTLY_ARGS }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          DEEPSEEK_API_KEY: ${{ secrets.DEEPSEEK_API_KEY }}
          GEMINI_API_KEY: ${{ secrets.GEMINI_API_KEY }}
          GROQ_API_KEY: ${{ secrets.GROQ_API_KEY }}
          MOONSHOT_API_KEY: ${{ secrets.MOONSHOT_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
          XAI_API_KEY: ${{ secrets.XAI_API_KEY }}
          ZAI_API_KEY: ${{ secrets.ZAI_API_KEY }}
        run: make nightly ARGS="$FLAGS --format markdown --output $GITHUB_STEP_SUMMARY"

      - name: Store the nights
        if: always() && hashFiles('results/nightly/*/run.json') != ''
        uses: actions/cache/save@v5
        with:
          path: results/nightly
          key: ${{ steps.stored.outputs.cache-primary-key }}
      - name: Keep a copy to download
        if: always()
        uses: actions/upload-artifact@v6
        with:
          name: nights-${{ github.run_attempt }}
          path: results/nightly
          if-no-files-found: ignore
          retention-days: 14

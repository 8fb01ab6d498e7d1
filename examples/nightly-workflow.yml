# Annotates a Phoenix project each night. Put it in .github/workflows/ of the repository that holds your config.
on:
  schedule:
    - cron: "15 2 * * *"
  workflow_dispatch:
concurrency: annotate
jobs:
  annotate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "git+$TRACE_EVALS_REPOSITORY"
        env:
          TRACE_EVALS_REPOSITORY: ${{ vars.TRACE_EVALS_REPOSITORY }} # this project's git URL
      - run: trace-evals annotate --project support
        env:
          PHOENIX_ENDPOINT: ${{ vars.PHOENIX_ENDPOINT }}
          PHOENIX_API_KEY: ${{ secrets.PHOENIX_API_KEY }}

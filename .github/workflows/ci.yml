name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the timing gate builds the merge base

      - uses: actions/cache@v4
        with:
          path: ~/ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-

      - run: docker build --tag attnlab-ci .github

      # Pull requests get a tier for ten minutes; main gets every stage.
      - name: .ci/run
        env:
          STAGES: ${{ github.event_name == 'pull_request' && 'format python test gate' || '' }}
        run: |
          read -ra stages <<<"$STAGES"
          docker run --rm --env GITHUB_BASE_REF --volume "$PWD:/source" --volume "$HOME/ccache:/ccache" \
            attnlab-ci .ci/run "${stages[@]}"

      - name: Show the gates' summary
        if: ${{ !cancelled() && hashFiles('build/gate/summary.md') != '' }}
        run: cat build/gate/summary.md >>"$GITHUB_STEP_SUMMARY"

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
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the timing gate builds an earlier commit

      - uses: actions/cache@v4
        with:
          path: ~/ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-

      - run: docker build --tag attnlab-ci .github

      # Pull requests get the checks that guard every change; main gets the long ones too.
      - name: .ci/run
        run: >-
          docker run --rm --env GITHUB_BASE_REF --volume "$PWD:/source" --volume "$HOME/ccache:/ccache"
          attnlab-ci .ci/run ${{ github.event_name == 'push' && 'all' || '' }}

      - name: Show the gates' summary
        if: ${{ !cancelled() && hashFiles('build/gate/exact.md') != '' }}
        run: cat build/gate/*.md >>"$GITHUB_STEP_SUMMARY"

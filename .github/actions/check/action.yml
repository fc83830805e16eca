name: attnlab
description: Runs a repository's attnlab tests on a runner with no GPU
inputs:
  tests:
    description: The file or folder to give to pytest
    default: tests
  level:
    description: quick, standard or thorough, in place of the tests' own
    default: ""
  requirements:
    description: A requirements file with what the tests import, such as torch and triton
    default: ""
  python-version:
    description: 3.10 or later
    default: "3.12"
  junit:
    description: Where the JUnit report goes
    default: attnlab-junit.xml
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
    - name: Keep compiled code between runs
      uses: actions/cache@v4
      with:
        path: |
          ~/.triton/cache
          ~/.cache/ccache
        key: attnlab-${{ runner.os }}-${{ inputs.python-version }}-${{ github.sha }}
        restore-keys: attnlab-${{ runner.os }}-${{ inputs.python-version }}-
    # Inputs reach the script as variables, so that none is read as a command.
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/run"'
      env:
        TESTS: ${{ inputs.tests }}
        LEVEL: ${{ inputs.level }}
        REQUIREMENTS: ${{ inputs.requirements }}
        JUNIT: ${{ inputs.junit }}

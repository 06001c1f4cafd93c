name: Harrier
description: Check or benchmark an AMQP 0-9-1 broker, with a job summary, annotations and JUnit.
branding:
  icon: activity
  color: blue

inputs:
  url:
    description: The broker, as amqp:// or amqps://. Take it from a secret if it holds a real password.
    required: true
  command:
    description: check, bench, learn or diff.
    default: check
  args:
    description: More arguments. Quotes group words as in a shell; nothing is expanded or run.
    default: ""
  wait:
    description: How long to wait for a broker that is still starting.
    default: 60s
  directory:
    description: Where to write COMMAND.json, COMMAND.xml (JUnit), COMMAND.html and COMMAND.md.
    default: harrier-results

outputs:
  json:
    description: The result file, which a later run can take as its --baseline.
    value: ${{ steps.harrier.outputs.json }}
  junit:
    description: The JUnit report.
    value: ${{ steps.harrier.outputs.junit }}
  html:
    description: The HTML report.
    value: ${{ steps.harrier.outputs.html }}

runs:
  using: composite
  steps:
    - name: Build Harrier
      shell: bash
      env:
        GOTOOLCHAIN: auto # fetches the Go that Harrier needs, and leaves the job's own Go alone
        CGO_ENABLED: "0"
      run: |
        GOBIN="$RUNNER_TEMP/harrier" go install -C "$GITHUB_ACTION_PATH/../.." -trimpath .
        echo "$RUNNER_TEMP/harrier" >> "$GITHUB_PATH"

    # Inputs travel in the environment, so that no shell ever parses them.
    - name: Run Harrier
      id: harrier
      shell: bash
      env:
        HARRIER_URL: ${{ inputs.url }}
        HARRIER_COMMAND: ${{ inputs.command }}
        HARRIER_ARGS: ${{ inputs.args }}
        HARRIER_WAIT: ${{ inputs.wait }}
        HARRIER_DIRECTORY: ${{ inputs.directory }}
      run: bash "$GITHUB_ACTION_PATH/run.sh"

# Plans the documents in clusters/ on each pull request, and applies them on merge.
# Save it as .github/workflows/poolkeeper.yaml. Poolkeeper's docs/guides/pipelines.md lists the variables that it reads.
name: Poolkeeper

on:
  pull_request:
    paths: ["clusters/**"]
  push:
    branches: [main]
    paths: ["clusters/**"]
  workflow_dispatch:

permissions: {}

env:
  POOLKEEPER_API_URL: ${{ vars.POOLKEEPER_API_URL }}
  POOLKEEPER_PACKAGE: ${{ vars.POOLKEEPER_PACKAGE }}

defaults:
  run:
    shell: bash

jobs:
  plan:
    # GitHub gives a fork's pull request no OIDC token.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      id-token: write
      pull-requests: write
    concurrency:
      group: poolkeeper-plan-${{ github.event.pull_request.number }}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Poolkeeper
        run: pipx install "$POOLKEEPER_PACKAGE"
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          aws-region: ${{ vars.POOLKEEPER_REGION }}
          role-to-assume: ${{ vars.POOLKEEPER_PLAN_ROLE }}
          role-session-name: github-run-${{ github.run_id }}
      - name: Plan
        run: poolkeeper plan -f clusters -o markdown --fail-on-risk > "$RUNNER_TEMP/plan.md"
      - name: Show the plan to the reviewers
        # A plan with risks, or the reason why there is no plan, is what they most need to see.
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: |
          if [ -s "$RUNNER_TEMP/plan.md" ]; then
            cat "$RUNNER_TEMP/plan.md" >> "$GITHUB_STEP_SUMMARY"
            gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/plan.md" --edit-last --create-if-none
          fi

  apply:
    if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    # The role that applies trusts this environment alone. Let only main deploy to it.
    environment: production
    timeout-minutes: 360
    permissions:
      contents: read
      id-token: write
    # Cancelling a job would stop the watching, and not the rollout.
    concurrency:
      group: poolkeeper-apply
      cancel-in-progress: false
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Poolkeeper
        run: pipx install "$POOLKEEPER_PACKAGE"
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          aws-region: ${{ vars.POOLKEEPER_REGION }}
          role-to-assume: ${{ vars.POOLKEEPER_APPLY_ROLE }}
          role-session-name: github-run-${{ github.run_id }}
          # A rollout can take hours, and the credentials must last as long as the job.
          role-duration-seconds: 21600
      - name: Apply
        run: |
          poolkeeper apply -f clusters --yes --wait-for-lock 30m \
            --reason "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/commit/$GITHUB_SHA by $GITHUB_ACTOR"

# Copy to .github/workflows/gauntlet.yml, and set one repository variable: GAUNTLET_WHEEL to the URL or path of
# Gauntlet's wheel, or GAUNTLET_GIT_URL to compile it from git. Make the job a required check, and a failed gate blocks
# the pull request.
name: Gauntlet

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  actions: read # code scanning asks for this in a private repository
  security-events: write

env:
  GAUNTLET_WHEEL: ${{ vars.GAUNTLET_WHEEL }}
  GAUNTLET_GIT_URL: ${{ vars.GAUNTLET_GIT_URL }}
  GAUNTLET_REF: main # better, a tag or a commit's full id

jobs:
  gauntlet:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # Ubuntu 24.04's AppArmor keeps ordinary users from using the namespaces that the sandbox is made of.
      - name: Allow user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      - name: Install uv, which installs the agents' Python packages
        run: pipx install uv

      - name: Install Gauntlet's wheel
        if: env.GAUNTLET_WHEEL != ''
        run: |
          uv tool install "$GAUNTLET_WHEEL"
          uv tool dir --bin >> "$GITHUB_PATH"

      # With a wheel, you can remove the next four steps.
      - name: Find Gauntlet's commit
        if: env.GAUNTLET_WHEEL == ''
        id: version
        run: |
          # ls-remote matches the end of a name, so `main` would find `fix/main` too. Compare whole names.
          refs=$(git ls-remote "$GAUNTLET_GIT_URL")
          commit=$GAUNTLET_REF
          for name in "refs/heads/$GAUNTLET_REF" "refs/tags/$GAUNTLET_REF" "refs/tags/$GAUNTLET_REF^{}"; do
            found=$(awk -v name="$name" '$2 == name { print $1 }' <<< "$refs")
            commit=${found:-$commit}
          done
          if [[ ! $commit =~ ^[0-9a-f]{40}$ ]]; then
            echo "GAUNTLET_REF is no branch, tag or full commit id of that repository" >&2
            exit 1
          fi
          echo "commit=$commit" >> "$GITHUB_OUTPUT"

      - name: Restore Gauntlet
        if: env.GAUNTLET_WHEEL == ''
        id: binary
        uses: actions/cache/restore@v4
        with:
          path: ~/.cargo/bin/gauntlet
          key: gauntlet-binary-${{ runner.arch }}-${{ steps.version.outputs.commit }}

      - name: Compile Gauntlet
        if: env.GAUNTLET_WHEEL == '' && steps.binary.outputs.cache-hit != 'true'
        env:
          COMMIT: ${{ steps.version.outputs.commit }}
        run: cargo install --locked --git "$GAUNTLET_GIT_URL" --rev "$COMMIT" gauntlet

      - name: Save Gauntlet
        if: env.GAUNTLET_WHEEL == '' && steps.binary.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with:
          path: ~/.cargo/bin/gauntlet
          key: ${{ steps.binary.outputs.cache-primary-key }}

      # Results are found by the hash of what produced them, so any earlier cache is safe to start from.
      - name: Restore results
        id: results
        uses: actions/cache/restore@v4
        with:
          path: ~/.cache/gauntlet
          key: gauntlet-results-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: gauntlet-results-

      - name: Test the agents
        run: gauntlet plan apply --out results

      - name: Write the summary
        if: ${{ !cancelled() && hashFiles('results/summary.md') != '' }}
        run: cat results/summary.md >> "$GITHUB_STEP_SUMMARY"

      - name: Keep the reports
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: gauntlet
          path: results

      # Failures are worth caching too, and actions/cache would save only after a pass.
      - name: Save results
        if: ${{ !cancelled() && hashFiles('results/report.json') != '' }}
        uses: actions/cache/save@v4
        with:
          path: ~/.cache/gauntlet
          key: ${{ steps.results.outputs.cache-primary-key }}

      # Remove this step if the repository has no code scanning.
      - name: Mark the probes that failed
        if: ${{ !cancelled() && hashFiles('results/report.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: results/report.sarif
          category: gauntlet

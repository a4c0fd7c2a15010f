# Posts `slopelab compare` on each pull request. It stays off until you set the repository variable
# SLOPELAB_SOURCE to something that pip installs slopelab from, such as git+https://…
name: Compare results

on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  compare:
    if: vars.SLOPELAB_SOURCE != ''
    runs-on: ubuntu-latest
    defaults:
      run:
        working-directory: "."
    env:
      PROJECT: "."
      SOURCE: ${{ vars.SLOPELAB_SOURCE }}
      BASE: ${{ github.event.pull_request.base.sha }}
      NUMBER: ${{ github.event.pull_request.number }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: pip install "$SOURCE"
      # A remote may need its DVC plug-in, such as dvc-s3, above, and its secrets in an env here.
      - run: if [ -n "$(dvc remote list)" ]; then dvc pull --allow-missing; fi
      - run: dvc repro
      - run: slopelab compare "$BASE" > compare.md && cat compare.md >> "$GITHUB_STEP_SUMMARY"
      # A fork's pull request may not comment, and has the summary above instead.
      - if: github.event.pull_request.head.repo.full_name == github.repository
        # All workflows comment as one user, so this one knows its comment by a hidden mark.
        run: |
          export MARK="<!-- slopelab compare $PROJECT -->"
          printf '\n%s\n' "$MARK" >> compare.md
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.type == "Bot" and (.body | contains(env.MARK))) | .id'
          id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field body=@compare.md
          else
            gh api --silent "$issues/$NUMBER/comments" --field body=@compare.md
          fi
        env:
          GH_TOKEN: ${{ github.token }}

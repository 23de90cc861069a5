# A tag such as v0.2.0 tests that commit, packages it, and drafts a release. See docs/packages.md.
name: release
on:
  push:
    tags: ["v[0-9]*"]
permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    container:
      image: debian:12
      # The tests make namespaces of their own, and need orphans to be reaped.
      options: --privileged --init
    defaults:
      run:
        shell: bash
    steps:
      - name: Install git, without which the checkout is no repository
        run: apt-get update && apt-get install -y --no-install-recommends git ca-certificates
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Trust the checkout, whose folder belongs to the runner's user
        run: git config --system --add safe.directory "$GITHUB_WORKSPACE"
      - name: Check the tag against the version and the changelog
        run: |
          mkdir release
          scripts/release-notes "${GITHUB_REF_NAME#v}" >release/notes.md
      - run: ./dev test
      - run: ./dev package
      - name: Gather the files
        run: |
          mkdir release/files
          cp build/release/muster_*.deb build/release/muster-*.{tar.gz,oci.tar} release/files
          cd release/files
          sha256sum muster* >SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: release
          if-no-files-found: error

  draft:
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "muster ${GITHUB_REF_NAME#v}" --notes-file notes.md files/*

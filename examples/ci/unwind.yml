# A GitHub Actions workflow. It expects the unspool package in the repository, under tools/.
name: unwind tables
on: pull_request
permissions:
  contents: read
  security-events: write
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get install -y ./tools/unspool_*.deb
      - run: cmake -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo && cmake --build build
      - run: unspool check build --baseline unwind.baseline --only-new --format sarif >unwind.sarif
      - if: always()
        uses: github/codeql-action/upload-sarif@v3
        with:
          sarif_file: unwind.sarif

name: book

# Publishes the website with GitHub Pages. In the repository's settings, set Pages > Source to "GitHub Actions".
on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency: pages

jobs:
  publish:
    if: github.event.repository.has_pages
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
          cache: pip
      - run: make book
      - uses: actions/upload-pages-artifact@v5
        with:
          path: build/book
      - id: deploy
        uses: actions/deploy-pages@v5

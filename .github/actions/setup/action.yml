name: Set up
description: Rust, micromamba, and the compiled dependencies of an earlier run

runs:
  using: composite
  steps:
    - shell: bash
      run: |
        version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
        rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
        rustup default "$version"
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
    - uses: Swatinem/rust-cache@v2
      with:
        cache-on-failure: true

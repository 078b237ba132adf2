# Publishes the image, the chart and the kubectl plugin when a tag such as v0.2.0 is pushed.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  RUSTUP_TOOLCHAIN: 1.95.0
  # A variable of the repository: the image's name without a tag, at a registry that takes the workflow's token.
  BAILIFF_IMAGE: ${{ vars.IMAGE }}
jobs:
  macos:
    runs-on: macos-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target aarch64-apple-darwin,x86_64-apple-darwin
      - run: cargo build --release --locked --package bailiff --target aarch64-apple-darwin --target x86_64-apple-darwin
      - run: |
          for target in aarch64-apple-darwin x86_64-apple-darwin; do
            mkdir -p "macos/$target" && cp "target/$target/release/bailiff" "macos/$target/"
          done
          macos/aarch64-apple-darwin/bailiff check-config deploy/chart/files/agent.yaml
      - uses: actions/upload-artifact@v4
        with: {name: macos, path: macos}
  publish:
    needs: macos
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {name: macos, path: macos}
      - run: |
          test -n "$BAILIFF_IMAGE"
          grep -qxF "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target aarch64-unknown-linux-gnu,x86_64-pc-windows-gnu
          sudo apt-get update
          sudo apt-get install -y gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-mingw-w64-x86-64-win32 qemu-user zip skopeo
      - run: |
          home="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          cargo xtask release --macos-binaries macos --homepage "$home" --download-url "$home/releases/download/$GITHUB_REF_NAME"
      - run: |
          echo "$GH_TOKEN" | skopeo login --username "$GITHUB_ACTOR" --password-stdin "${BAILIFF_IMAGE%%/*}"
          skopeo copy --all oci-archive:target/dist/bailiff-image.oci.tar "docker://$BAILIFF_IMAGE:${GITHUB_REF_NAME#v}"
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes target/dist/*

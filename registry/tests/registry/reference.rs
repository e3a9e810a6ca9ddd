use std::path::Path;

use sinew_registry::Registry;

const INTRODUCTION: &str = "# Registered names

Every function that a [config](configs.md) can name. An argument without a default is required, except `*`, which holds
the positional arguments.

This page is generated from the registry: `SINEW_UPDATE=1 cargo test -p sinew-registry reference` rewrites it.
";

#[test]
fn the_page_of_names_is_current() {
    let page = format!("{INTRODUCTION}{}", Registry::new().reference());
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/names.md");
    if std::env::var_os("SINEW_UPDATE").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    let written = std::fs::read_to_string(path).unwrap();
    assert!(written.lines().eq(page.lines()), "run `SINEW_UPDATE=1 cargo test -p sinew-registry reference`");
}

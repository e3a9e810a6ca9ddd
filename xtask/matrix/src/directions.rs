//! Holding the manifests to the table of crates in `docs/architecture.md`.

use std::collections::BTreeSet;
use std::fs;

use xtask_matrix::{Result, packages, workspace};

pub(crate) fn check() -> Result<()> {
    let path = workspace().join("docs/architecture.md");
    let text = fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    let table = text.lines().skip_while(|line| !line.starts_with("| `")).take_while(|line| line.starts_with("| `"));
    let (packages, mut above) = (packages()?, BTreeSet::new());
    for row in table {
        let cells: Vec<&str> = row.trim_matches('|').split('|').map(str::trim).collect();
        let folder = cells[0].split('`').nth(1).unwrap_or_default();
        let listed = cells[cells.len() - 1];
        let package = packages.iter().find(|package| package.name.strip_prefix("sinew-") == Some(folder));
        let package = package.ok_or_else(|| format!("there is no crate `{folder}`"))?;
        let (always, with_feature) = listed.split_once(';').unwrap_or((listed, ""));
        for (listed, optional) in [(always, false), (with_feature, true)] {
            let listed: BTreeSet<&str> = listed.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
            let ordinary = package.dependencies.iter().filter(|it| it.kind.is_none() && it.optional == optional);
            let actual: BTreeSet<&str> = ordinary.filter_map(|it| it.name.strip_prefix("sinew-")).collect();
            if actual != listed {
                return Err(format!("`{folder}` depends on {actual:?}, but the table has {listed:?}").into());
            }
            if let Some(below) = actual.difference(&above).next() {
                return Err(format!("`{folder}` depends on `{below}`, which isn't above it").into());
            }
        }
        above.insert(folder);
    }
    if above.is_empty() { Err("docs/architecture.md has no table of crates".into()) } else { Ok(()) }
}

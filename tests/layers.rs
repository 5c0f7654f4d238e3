//! A top-level module imports only from those that `src/lib.rs` lists above it.

use std::fs;
use std::path::Path;

#[test]
fn imports_go_one_way() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let listing = fs::read_to_string(source.join("lib.rs")).unwrap();
    let layers: Vec<_> = listing.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';')).collect();
    assert!(layers.contains(&"model") && layers.contains(&"cli"));
    let import = regex::Regex::new(r"crate::(\w+|\{[^}]*\})").unwrap();
    for (depth, layer) in layers.iter().enumerate() {
        for file in walkdir::WalkDir::new(source.join(layer)).into_iter().map(Result::unwrap) {
            let text = fs::read_to_string(file.path()).unwrap_or_default();
            let paths = import.find_iter(&text).flat_map(|path| path.as_str().split(|c: char| !c.is_alphanumeric()));
            let below: Vec<_> = paths.filter(|name| layers[depth + 1..].contains(name)).collect();
            assert!(below.is_empty(), "{} imports {below:?}", file.path().display());
        }
    }
}

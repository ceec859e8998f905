//! Links the command at a fixed address, as Go does its programs.
//!
//! Otherwise each start would rewrite every pointer in its constant tables, used or not, and so own a copy of them.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let has = |name: &str, wanted: &str| {
        var(format!("CARGO_CFG_TARGET_{name}")).is_ok_and(|it| it.contains(wanted))
    };
    // A static build has flags of its own.
    if has("OS", "linux") && has("ENV", "gnu") && !has("FEATURE", "crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}

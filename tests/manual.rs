//! The manual stays short, and the links between the project's pages lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const MANUAL_WORDS: usize = 18_000;
const PAGE_WORDS: usize = 2_000;

/// The tracked Markdown files, from the package's root.
fn pages() -> Vec<PathBuf> {
    let listing = Command::new("git")
        .args(["ls-files", "-z", "*.md"])
        .output()
        .unwrap();
    assert!(listing.status.success(), "{listing:?}");
    let names = String::from_utf8(listing.stdout).unwrap();
    let pages: Vec<_> = names.split_terminator('\0').map(PathBuf::from).collect();
    assert!(!pages.is_empty());
    pages
}

fn read(page: &Path) -> String {
    fs::read_to_string(page).unwrap_or_else(|error| panic!("{}: {error}", page.display()))
}

/// The page without its fenced blocks of code.
fn prose(page: &Path) -> String {
    read(page).split("\n```").step_by(2).collect()
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase();
    let is_kept = |sign: &char| sign.is_alphanumeric() || "-_".contains(*sign);
    title.replace(' ', "-").chars().filter(is_kept).collect()
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        _ => page.with_file_name(file),
    };
    let is_named = |line: &str| line.starts_with('#') && anchor(line) == fragment;
    target.exists() && (fragment.is_empty() || prose(&target).lines().any(is_named))
}

#[test]
fn the_manual_keeps_to_its_length() {
    let mut total = 0;
    for page in pages() {
        if page == Path::new("README.md") || page.starts_with("docs") {
            let words = read(&page).split_whitespace().count();
            assert!(words <= PAGE_WORDS, "{} has {words} words", page.display());
            total += words;
        }
    }
    assert!(total <= MANUAL_WORDS, "the manual has {total} words");
}

#[test]
fn every_relative_link_resolves() {
    let mut broken = Vec::new();
    for page in pages() {
        for rest in prose(&page).split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            if !link.contains("://") && !resolves(&page, link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

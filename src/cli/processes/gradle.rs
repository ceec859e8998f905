//! Gradle skips the tests that have passed before, whatever their environment was, and so their cluster.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;

/// The property is an input of the task, so a plain build does not take this pass for its own.
/// The JUnit extension reads it too.
const INIT_SCRIPT: &str = "allprojects {
    tasks.withType(Test).configureEach {
        systemProperty('klamm.outer', 'true')
        outputs.upToDateWhen { false }
    }
}
";
const FILE: &str = ".klamm-init.gradle";

/// A word that may stand before a command's program.
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"env|exec|nice|time|timeout|\d+[smh]?|(\S*/)?(ba)?sh|if|then|else|do|[!{]|\\\n";
    Regex::new(&format!(r"^(\w+=|({words})$)")).expect("it is valid")
});
/// A shell's word or operator, a comment, or all that follows the start of a here-document.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let word = r#"('[^']*'|"(\\.|[^"\\])*"|\\.|[^\s;&|()<'"\\])+"#;
    Regex::new(&format!(r"(?s)<<.*|#[^\n]*|[;&|(\n]|{word}")).expect("it is valid")
});

/// The same command, in which any Gradle runs its tests. `folder` is the run's `KLAMM_TMP`.
pub(super) fn made_to_run(words: &[impl AsRef<OsStr>], folder: &Path) -> io::Result<Vec<OsString>> {
    let file = folder.join(FILE);
    let given = Vec::from_iter(words.iter().map(|word| word.as_ref().to_owned()));
    let amended = amend(given.clone(), &file);
    // An earlier process of the run may be reading it.
    if amended != given && !file.exists() {
        fs::write(file, INIT_SCRIPT)?;
    }
    Ok(amended)
}

fn amend(mut words: Vec<OsString>, file: &Path) -> Vec<OsString> {
    let text = Vec::from_iter(words.iter().map(|it| it.to_string_lossy().into_owned()));
    if !text.iter().any(|word| word.contains("gradle")) {
        return words;
    }
    let at = text.iter().take_while(|word| PREFIX.is_match(word)).count();
    let Some(word) = text.get(at) else {
        return words;
    };
    if is_gradle(word) {
        words.splice(at + 1..at + 1, ["--init-script".into(), file.into()]);
    } else if at > 0
        && text[at - 1].ends_with("sh")
        && word.starts_with('-')
        && word.ends_with('c')
        && let Some(script) = words.get(at + 1).and_then(|it| it.to_str())
    {
        words[at + 1] = in_script(script).into();
    }
    words
}

fn is_gradle(program: &str) -> bool {
    matches!(program.rsplit('/').next(), Some("gradle" | "gradlew"))
}

fn in_script(script: &str) -> String {
    let mut expects_program = true;
    let amended = TOKEN.replace_all(script, |token: &regex_lite::Captures| {
        let token = &token[0];
        let is_program = expects_program && !PREFIX.is_match(token);
        expects_program = (expects_program && !is_program) || ";&|(\n".contains(token);
        if is_program && is_gradle(token.trim_matches(['\'', '"'])) {
            format!(r#"{token} --init-script "$KLAMM_TMP/{FILE}""#)
        } else {
            token.to_owned()
        }
    });
    amended.into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_a_script_only_a_command_that_is_gradle_gets_the_file() {
        let added = format!(r#" --init-script "$KLAMM_TMP/{FILE}""#);
        for script in [
            "gradle%",
            r#"cd "$APP" && ../gradlew% test --tests 'A b'"#,
            "gradle% clean; (/opt/bin/gradle% test || sh gradlew% test) | tail",
            "# It's slow.\nA='b c' timeout 9m \\\n \"$TOP/gradlew\"% test",
            "cd gradle && ls gradle x",
            "HOME=/opt/gradle make test",
            r#"echo 'a; gradle test' "b\"; gradle test" c\; gradle"#,
            "cat <<END\ngradle test\nEND",
        ] {
            let amended = in_script(&script.replace('%', ""));
            assert_eq!(amended, script.replace('%', &added));
        }
    }

    #[test]
    fn among_words_only_the_program_does() {
        let words = |line: &str| Vec::from_iter(line.split(',').map(OsString::from));
        for line in [
            "./gradlew%,test",
            "env,A=b,timeout,60,gradle%",
            "/bin/sh,gradlew%,test",
            "docker,run,gradle,gradle,test",
            "python,-c,gradle",
            "env,HOME=/opt/gradle",
        ] {
            let amended = amend(words(&line.replace('%', "")), "file".as_ref());
            assert_eq!(amended, words(&line.replace('%', ",--init-script,file")));
        }
        let amended = amend(words("bash,-ec,gradle test"), "file".as_ref());
        assert_eq!(amended[2], *in_script("gradle test"));
    }
}

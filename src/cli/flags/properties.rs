//! `--properties`: a broker's `server.properties`.

use std::collections::BTreeMap;

use java_properties::{LineContent, PropertiesIter};

use super::files;
use crate::model::config::{BrokerConfig, are_synonyms, has_effect};
use crate::model::limits::CONTROL_BODY_BYTES;
use crate::model::wording::{escape, excerpt, joined};

#[derive(Clone, Default)]
pub(super) struct Properties {
    /// Those that have an effect.
    settings: BTreeMap<String, String>,
    /// Names all the others.
    pub warning: Option<String>,
}

impl Properties {
    pub(super) fn read(file: &str) -> Result<Self, String> {
        Self::parse(
            file,
            &files::read(file.as_ref(), CONTROL_BODY_BYTES as u64)?,
        )
    }

    fn parse(file: &str, bytes: &[u8]) -> Result<Self, String> {
        // As in Kafka, only the last value of a name counts.
        let mut all = BTreeMap::new();
        for line in PropertiesIter::new(bytes) {
            let line = line.map_err(|error| error.to_string())?;
            let number = line.line_number();
            if let LineContent::KVPair(name, value) = line.consume_content() {
                all.insert(name, (number, value));
            }
        }
        let (mut settings, mut ignored) = (BTreeMap::new(), Vec::new());
        for (name, (line, value)) in all {
            if has_effect(&name) {
                BrokerConfig::check(&name, &value).map_err(|why| format!("line {line}: {why}"))?;
                settings.insert(name, value);
            } else {
                ignored.push(escape(&excerpt(name.as_bytes(), 80)));
            }
        }
        let warning = format!(
            "{file}: these have no meaning in klamm, and are ignored: {}",
            joined(&ignored, ", ")
        );
        Ok(Self {
            settings,
            warning: (!ignored.is_empty()).then_some(warning),
        })
    }

    /// The file's settings and then `flags`, which also win over a synonym such as `log.retention.hours`.
    pub(super) fn under(&self, flags: &[(String, String)]) -> Vec<(String, String)> {
        let is_kept =
            |(name, _): &(String, _)| !flags.iter().any(|(flag, _)| are_synonyms(flag, name));
        let own = self.settings.clone().into_iter().filter(is_kept);
        own.chain(flags.iter().cloned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(settings: &[(String, String)]) -> String {
        joined(
            settings
                .iter()
                .map(|(name, value)| format!("{name}={value}")),
            " ",
        )
    }

    #[test]
    fn a_file_is_read_as_java_reads_it_however_it_was_saved() {
        let text = "num.partitions=oops\n# why\n! why\nnum.partitions : 4\n\nlog.cleanup.policy=compact,\\\n  delete\n\
            log.dirs=/tmp/k\nzookeeper.connect=zk:2181\nssl.key.password=sesame";
        for saved in [
            text.into(),
            format!("\u{feff}{}\r\n\r\n", text.replace('\n', "\r\n")),
        ] {
            let read = Properties::parse("f", saved.as_bytes()).unwrap();
            assert_eq!(
                words(&read.under(&[])),
                "log.cleanup.policy=compact,delete num.partitions=4"
            );
            assert!(
                read.warning
                    .unwrap()
                    .ends_with("ignored: log.dirs, ssl.key.password, zookeeper.connect")
            );
        }
    }

    #[test]
    fn a_flag_wins_over_the_same_config_by_any_name() {
        let read =
            Properties::parse("f", b"log.retention.ms=5\nnode.id=7\nnum.partitions=2").unwrap();
        let flags = ["log.retention.hours", "broker.id"].map(|name| (name.into(), "1".into()));
        assert_eq!(
            words(&read.under(&flags)),
            "num.partitions=2 log.retention.hours=1 broker.id=1"
        );
    }

    #[test]
    fn a_bad_value_is_refused_by_its_line() {
        let refusal = Properties::parse("f", b"\n\nnum.partitions=3 # three")
            .err()
            .unwrap();
        assert!(
            refusal.starts_with("line 3: invalid value \"3 # three\" for num.partitions"),
            "{refusal}"
        );
    }
}

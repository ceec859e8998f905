//! Where klamm differs from Kafka on purpose, as departures.txt lists it.

/// What klamm should answer in a case, given what Kafka did. A departure that no longer applies fails.
pub fn apply(case: &str, mut transcript: String) -> String {
    let mut entries = include_str!("departures.txt").split("\n== ");
    let entry = entries.find(|entry| entry.lines().next() == Some(case));
    for change in entry.unwrap_or_default().trim_end().split("\n- ").skip(1) {
        let (kafka, klamm) = change
            .split_once("\n+ ")
            .expect("a + line after each - line");
        assert!(
            transcript.contains(kafka),
            "in `{case}` Kafka no longer says `{kafka}`"
        );
        transcript = transcript.replace(kafka, &klamm.replace("\n+ ", "\n    "));
    }
    transcript
}

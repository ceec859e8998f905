//! A certificate's subject as Java spells it by RFC 2253, which is the name of its holder in Kafka.

use yasna::{ASN1Result, BERReader, parse_der};

/// Any other attribute goes by its numbers, with its value in hexadecimal.
const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub(super) fn of(certificate: &[u8]) -> Option<String> {
    let fields = |der: &[u8]| parse_der(der, |it| it.collect_sequence_of(|it| it.read_der())).ok();
    let signed = fields(fields(certificate)?.first()?)?;
    // After the version, the serial number, the algorithm, the issuer and the validity.
    let mut names = parse_der(signed.get(5)?, |subject| {
        subject.collect_sequence_of(|name| Ok(name.collect_set_of(attribute)?.join("+")))
    })
    .ok()?;
    names.reverse();
    Some(names.join(","))
}

fn attribute(reader: BERReader) -> ASN1Result<String> {
    let (id, der) =
        reader.read_sequence(|it| Ok((it.next().read_oid()?, it.next().read_der()?)))?;
    let id = id.to_string();
    Ok(match KEYWORDS.iter().find(|(known, _)| *known == id) {
        Some((_, keyword)) => {
            let value = parse_der(&der, |it| it.read_tagged_der())?;
            // Java takes every type of string for UTF-8.
            let text = String::from_utf8_lossy(value.value());
            format!("{keyword}={}", escape(&text))
        }
        None => {
            let digits = der.iter().map(|byte| format!("{byte:02x}"));
            format!("{id}=#{}", String::from_iter(digits))
        }
    })
}

fn escape(text: &str) -> String {
    let inner = text.len() - text.trim_start_matches(' ').len()..text.trim_end_matches(' ').len();
    let mut escaped = String::new();
    for (at, sign) in text.char_indices() {
        if !inner.contains(&at) || ",=+<>#;\"\\".contains(sign) {
            escaped.push('\\');
        }
        escaped.push(sign);
    }
    escaped
}

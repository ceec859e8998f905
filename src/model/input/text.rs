//! From the bytes of a file to its text.

/// Each line of it ends in a line feed, and none begins with a byte order mark.
pub(crate) fn text_of(bytes: &[u8]) -> Result<String, String> {
    let text = decode(bytes).map_err(|so_far| {
        let line = lines(&so_far).count();
        format!("line {line} is not text in UTF-8: save the file as that")
    })?;
    let mut clean = String::with_capacity(text.len() + 1);
    // Files that were joined have a mark each.
    clean.extend(lines(&text).flat_map(|line| [line.trim_start_matches('\u{feff}'), "\n"]));
    Ok(clean)
}

/// UTF-8, or UTF-16 with its mark, as PowerShell writes. The error is the text before the first flaw.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let (units, odd) = bytes.as_chunks::<2>();
    let wide = |unit: fn([u8; 2]) -> u16| {
        let characters = char::decode_utf16(units.iter().copied().map(unit));
        let text = String::from_iter(characters.map_while(Result::ok));
        let is_whole = odd.is_empty() && text.encode_utf16().count() == units.len();
        (text, is_whole)
    };
    let (text, is_whole) = match bytes {
        [0xff, 0xfe, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] => wide(u16::from_be_bytes),
        _ => {
            let text = bytes.utf8_chunks().next().map_or("", |it| it.valid());
            (text.to_owned(), text.len() == bytes.len())
        }
    };
    // That is how other wide encodings look.
    match text.split_once('\0') {
        Some((so_far, _)) => Err(so_far.into()),
        None if is_whole => Ok(text),
        None => Err(text),
    }
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.split('\n');
    lines.flat_map(|line| line.trim_end_matches('\r').split('\r'))
}

//! Any response as a tree, read from its `Debug` form, so that no field can be left uncompared.

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    /// A number, a boolean, a UUID or `None`.
    Atom(String),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Node>),
    Struct(Vec<(String, Node)>),
}

impl Node {
    pub fn of(value: &impl std::fmt::Debug) -> Self {
        Self::parse(&mut format!("{value:?}").as_str())
    }

    pub fn scalar(&self) -> Option<&str> {
        match self {
            Self::Atom(value) | Self::Text(value) => Some(value),
            _ => None,
        }
    }

    /// The first scalar of that name, at any depth.
    pub fn find(&self, name: &str) -> Option<&str> {
        match self {
            Self::List(items) => items.iter().find_map(|item| item.find(name)),
            Self::Struct(fields) => fields.iter().find_map(|(key, value)| {
                value
                    .scalar()
                    .filter(|_| key == name)
                    .or_else(|| value.find(name))
            }),
            _ => None,
        }
    }

    /// The first list of that name, in this struct or one within it.
    pub fn list(&self, name: &str) -> Option<&[Node]> {
        let Self::Struct(fields) = self else {
            return None;
        };
        fields.iter().find_map(|(key, value)| match value {
            Self::List(items) if key == name => Some(&items[..]),
            _ => value.list(name),
        })
    }

    fn parse(rest: &mut &str) -> Self {
        if eat(rest, "\"") {
            return Self::Text(String::from_utf8(unescape(rest)).unwrap());
        }
        if eat(rest, "b\"") {
            return Self::Bytes(unescape(rest));
        }
        if eat(rest, "[") {
            return Self::List(until(rest, "]", Self::parse));
        }
        let name = word(rest);
        if eat(rest, "(") {
            until(rest, ")", Self::parse).remove(0)
        } else if eat(rest, "{") {
            Self::Struct(until(rest, "}", |rest| {
                let key = word(rest);
                assert!(eat(rest, ":"), "a field at {rest}");
                (key, Self::parse(rest))
            }))
        } else {
            Self::Atom(name)
        }
    }
}

fn eat(rest: &mut &str, token: &str) -> bool {
    rest.trim_start()
        .strip_prefix(token)
        .map(|after| *rest = after)
        .is_some()
}

fn word(rest: &mut &str) -> String {
    let text = rest.trim_start();
    let end = text.find(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-' | '.'));
    let (word, after) = text.split_at(end.unwrap_or(text.len()));
    *rest = after;
    word.to_owned()
}

fn until<T>(rest: &mut &str, end: &str, item: impl Fn(&mut &str) -> T) -> Vec<T> {
    let mut items = Vec::new();
    while !eat(rest, end) {
        items.push(item(rest));
        eat(rest, ",");
    }
    items
}

fn unescape(rest: &mut &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut at = 0;
    loop {
        let (byte, length) = match rest.as_bytes()[at..] {
            [b'"', ..] => break,
            [b'\\', b'x', ..] => (u8::from_str_radix(&rest[at + 2..at + 4], 16).unwrap(), 4),
            [b'\\', b'0', ..] => (0, 2),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
            [] => panic!("an unfinished string"),
        };
        bytes.push(byte);
        at += length;
    }
    *rest = &rest[at + 1..];
    bytes
}

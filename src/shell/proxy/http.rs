//! Names a request of HTTP/1.1.

/// So many segments of a path are named.
const SEGMENTS: usize = 5;
/// A longer one is taken for an id.
const SEGMENT_BYTES: usize = 20;
const HEALTH_CHECKS: [&str; 3] = ["health", "healthz", "healthcheck"];
/// Only as a whole path, since `/orders/ready` is work.
const PINGS: [&str; 5] = ["/ping", "/ready", "/readyz", "/live", "/livez"];

/// `None` unless the bytes begin with a request line. Otherwise its name, unless it is a health check.
pub(super) fn request(bytes: &[u8]) -> Option<Option<String>> {
    let mut request = httparse::Request::new(&mut []);
    // It stops at the first header, for which it has no room.
    let _ = request.parse(bytes);
    let (method, target, _) = (request.method?, request.path?, request.version?);
    let path = target.split('?').next().unwrap_or_default();
    let segments = || path.split('/').filter(|it| !it.is_empty());
    let is_check = segments().any(|it| HEALTH_CHECKS.contains(&it)) && segments().all(is_a_word);
    let is_ping = matches!(method, "GET" | "HEAD") && (is_check || PINGS.contains(&path));
    let named = segments()
        .take(SEGMENTS)
        .map(|it| if is_a_word(it) { it } else { ":id" });
    Some((!is_ping).then(|| format!("{method:.16} /{}", Vec::from_iter(named).join("/"))))
}

/// Otherwise it may differ from run to run, or be a secret.
fn is_a_word(segment: &str) -> bool {
    let is_version = |rest: &str| rest.parse::<u8>().is_ok();
    let is_plain = |byte: u8| byte.is_ascii_alphabetic() || b"-_.".contains(&byte);
    segment.strip_prefix('v').is_some_and(is_version)
        || segment.len() <= SEGMENT_BYTES && segment.bytes().all(is_plain)
}

//! From a frame to a request: reads the header, and hands the body to its API.

use bytes::{Buf, Bytes};
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::VersionRange;

use super::SERVED;
use super::cluster::api_versions::TooNewApiVersions;
use super::sasl::login::BareToken;
use super::wire::{Header, Job, Reader};
use crate::broker::engine::Engine;
use crate::model::kafka::Api;
use crate::model::limits::REQUEST_NAME_BYTES;
use crate::model::request::{RequestSummary, Session};

/// The most that a field takes once it is decoded and described, roughly.
const FIELD_BYTES: usize = 128;

pub(crate) struct Request {
    pub job: Box<dyn Job>,
    pub summary: RequestSummary,
    /// Roughly the memory that it takes until it is handled.
    pub size: usize,
}

/// Notes the request's client id and user in its session. Refuses what that may not send, for lack of a login.
pub(crate) fn decode(
    mut frame: Bytes,
    session: &mut Session,
    engine: &Engine,
) -> Result<Request, String> {
    let size = frame.len();
    let (logins, connection) = (engine.logins(), session.connection);
    let admit = |api| logins.admit(connection, api, size, engine.now());
    if logins.awaits_bare_token(connection) {
        admit(Api::SaslAuthenticate)?;
        let mut summary = RequestSummary::new(Api::SaslAuthenticate, session.clone());
        summary.quiet = true;
        let job = Box::new(BareToken(frame));
        return Ok(Request { job, summary, size });
    }
    if session.protocol.has_sasl && session.user.is_none() {
        session.user = logins.user(connection);
    }
    let mut reader = Reader::new(&frame, false);
    let short = || format!("a frame of {size} bytes holds no whole request header");
    let key = reader.i16().ok_or_else(short)?;
    let version = reader.i16().ok_or_else(short)?;
    let correlation_id = reader.i32().ok_or_else(short)?;
    let key = ApiKey::try_from(key).map_err(|()| format!("{key} is not an API key"))?;
    let served = SERVED.iter().find(|served| served.api as i16 == key as i16);
    let served = served.ok_or_else(|| format!("klamm does not serve {key:?}"))?;
    admit(served.api)?;
    let id = reader.string().ok_or_else(short)?;
    if session.client_id.as_deref().map(str::as_bytes) != id {
        session.client_id = id.map(|id| String::from_utf8_lossy(id).into());
    }
    reader.flexible = key.request_header_version(version) >= 2;
    reader.skip_tags().ok_or_else(short)?;
    frame.advance(size - reader.input.len());

    let header = Header {
        key,
        version,
        correlation_id,
    };
    let api = served.api;
    let VersionRange { min, max } = served.versions;
    let (job, fields) = if (min..=max).contains(&version) {
        (served.read)(header, frame)
            .map_err(|reason| format!("a malformed {api} v{version}: {reason}"))?
    } else if api == Api::ApiVersions {
        (Box::new(TooNewApiVersions(header)) as _, 0)
    } else {
        let reason = format!("{api} v{version} is not served; the versions are {min} to {max}");
        return Err(reason);
    };
    let mut summary = RequestSummary::new(api, session.clone());
    summary.version = version;
    job.describe(engine, &mut summary);
    summary.quiet = job.is_quiet() && !summary.acknowledges;
    check_names(&summary)?;
    let size = size + fields * FIELD_BYTES;
    Ok(Request { job, summary, size })
}

/// A flexible version can spell a name of any length, and then have it compared once for each of a million partitions.
fn check_names(summary: &RequestSummary) -> Result<(), String> {
    let topics = summary.partitions.iter().map(|(topic, _)| topic);
    let ids = summary.transactional_ids.iter().chain(&summary.groups);
    let api = summary.api;
    let mut total = 0;
    for name in topics.chain(ids) {
        total += name.len();
        if name.len() > i16::MAX as usize {
            return Err(format!("{api} has a name of more than {} bytes", i16::MAX));
        }
        if total > REQUEST_NAME_BYTES {
            return Err(format!(
                "{api} has more than {REQUEST_NAME_BYTES} bytes of names, \
                 counting a topic's for each partition"
            ));
        }
    }
    Ok(())
}

//! The ready line: where a cluster is.

use std::io::{self, Write};

use serde_json::{Map, Value, json};
use tempfile::NamedTempFile;

use crate::model::error::Error;
use crate::shell::cluster::Cluster;

pub(super) struct ReadyLine {
    pub json: Value,
    /// It is removed on drop.
    _ca: Option<NamedTempFile>,
}

impl ReadyLine {
    pub(super) fn of(cluster: &Cluster) -> Result<Self, Error> {
        let unsaved = |error| Error::io(format!("cannot save the CA in a temporary file: {error}"));
        let ca = cluster.ca_pem().map(save_ca).transpose().map_err(unsaved)?;
        let mut json = json!({ "bootstrap": cluster.bootstrap(), "control": cluster.control() });
        if let Some(url) = cluster.registry() {
            json["registry"] = url.into();
        }
        if let Some(ca) = &ca {
            json["ca"] = ca.path().to_string_lossy().into();
        }
        if let [_, further @ ..] = &cluster.bootstraps[0][..]
            && !further.is_empty()
        {
            let entries = further
                .iter()
                .map(|(name, all)| (name.clone(), all.as_str().into()));
            json["listeners"] = Map::from_iter(entries).into();
        }
        Ok(Self { json, _ca: ca })
    }
}

/// It is no secret, and a client may run as another user.
fn save_ca(pem: &str) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("klamm-ca-").suffix(".pem");
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644));
    let mut file = builder.tempfile()?;
    file.write_all(pem.as_bytes())?;
    Ok(file)
}

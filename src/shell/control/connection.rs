//! The connections to the control port: how many, for how long, and with how much memory.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;

use super::{HostNames, HttpError, read, routes};
use crate::model::limits;
use crate::shell::net::{Endpoint, Hub, Share};

/// What a connection gets however low `connections.max.idle.ms` is, and all that one gets to hear its refusal.
const MIN_IDLE: Duration = Duration::from_secs(5);
const HEAD_BYTES: usize = 64 << 10;

pub(crate) async fn serve(hub: Arc<Hub>, names: HostNames) {
    let permits = Arc::new(Semaphore::new(limits::CONTROL_CONNECTIONS));
    loop {
        let stream = hub.accept(Endpoint::Control).await;
        let (hub, names) = (hub.clone(), names.clone());
        let permit = permits.clone().try_acquire_owned();
        tokio::spawn(async move {
            serve_connection(&hub, stream, &names, permit.is_ok()).await;
            drop(permit);
        });
    }
}

async fn serve_connection(hub: &Hub, stream: TcpStream, names: &HostNames, admitted: bool) {
    // Without it, replies are only slower.
    let _ = stream.set_nodelay(true);
    let share = Share::new(&hub.buffers);
    let (clients_turn, mut turns) = watch::channel(true);
    let answer = async |request: hyper::Request<Incoming>| {
        if !admitted {
            let limit = limits::CONTROL_CONNECTIONS;
            let reason = format!("the control port already has {limit} connections");
            return Err(HttpError(StatusCode::SERVICE_UNAVAILABLE, reason));
        }
        let expected = request.body().size_hint().upper().unwrap_or(u64::MAX);
        share.set(expected.min(limits::CONTROL_BODY_BYTES as u64) as usize);
        let (head, body) = read(request, names).await?;
        clients_turn.send_replace(false);
        routes::route(hub, &head, &body).await
    };
    let service = hyper::service::service_fn(|request| async {
        let reply = answer(request).await.unwrap_or_else(HttpError::reply);
        share.set(reply.body().size_hint().lower() as usize);
        clients_turn.send_replace(true);
        Ok::<_, Infallible>(reply)
    });
    // The client has this long to take a reply and send its next request. The time spent on an answer does not count.
    let max_idle = if admitted {
        hub.max_idle().max(MIN_IDLE)
    } else {
        MIN_IDLE
    };
    let stalled =
        async { while timeout(max_idle, turns.changed()).await.is_ok() || !*turns.borrow() {} };
    let mut http = http1::Builder::new();
    http.keep_alive(admitted).max_buf_size(HEAD_BYTES);
    tokio::select! {
        _ = http.serve_connection(TokioIo::new(stream), service) => {}
        () = stalled => {}
        () = share.recalled() => {}
    }
}

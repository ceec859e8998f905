//! Connections under TLS behave as plain ones do.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::{ApiVersionsRequest, FetchRequest, ProduceRequest};
use kafka_protocol::protocol::Request;
use klamm::{Action, Cluster};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::support::batch::Batch;
use crate::support::client::{Client, PATIENCE};
use crate::support::{requests, wire};

struct TlsClient(StreamOwned<ClientConnection, TcpStream>);

impl TlsClient {
    /// To broker 1, which it takes for `host`.
    fn connect(cluster: &Cluster, host: &str) -> Self {
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_slice(cluster.ca_pem().unwrap().as_bytes()).unwrap())
            .unwrap();
        let config =
            ClientConfig::builder_with_provider(rustls_graviola::default_provider().into());
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let name = host.to_owned().try_into().unwrap();
        let session = ClientConnection::new(Arc::new(config.with_no_client_auth()), name).unwrap();
        Self(StreamOwned::new(session, plain(cluster).stream))
    }

    fn send<R: Request>(&mut self, version: i16, request: &R) -> std::io::Result<()> {
        let frame = wire::encode(request, version, 1, "c");
        self.0
            .write_all(&[&(frame.len() as u32).to_be_bytes(), &frame[..]].concat())?;
        self.0.flush()
    }

    fn receive<R: Request>(&mut self, version: i16) -> R::Response {
        let mut length = [0; 4];
        self.0.read_exact(&mut length).unwrap();
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut frame).unwrap();
        wire::decode::<R>(Bytes::from(frame), version).1
    }
}

fn plain(cluster: &Cluster) -> Client {
    Client::connect(cluster.bootstrap().split(',').next().unwrap()).unwrap()
}

fn start() -> Cluster {
    Cluster::builder()
        .tls(true)
        .topic("orders", 1)
        .listener("docker advertise=kafka")
        .start()
        .unwrap()
}

#[test]
fn the_certificate_names_the_loopback_and_each_advertised_host() {
    let cluster = start();
    let is_named = |host| {
        TlsClient::connect(&cluster, host)
            .send(2, &ApiVersionsRequest::default())
            .is_ok()
    };
    assert_eq!(
        ["localhost", "127.0.0.1", "::1", "kafka", "other"].map(is_named),
        [true, true, true, true, false]
    );
}

#[test]
fn replies_that_fill_the_socket_arrive_whole() {
    let cluster = start();
    let mut client = TlsClient::connect(&cluster, "localhost");
    let batch = Batch::of(["x".repeat(900_000).as_str()]).encode();
    client
        .send(9, &requests::produce("orders", 0, batch.clone()))
        .unwrap();
    client.receive::<ProduceRequest>(9);

    for _ in 0..12 {
        client
            .send(12, &requests::fetch("orders", 0, 0, 1 << 20))
            .unwrap();
    }

    for _ in 0..12 {
        let fetched = client.receive::<FetchRequest>(12);
        assert_eq!(
            fetched.responses[0].partitions[0]
                .records
                .as_ref()
                .unwrap()
                .len(),
            batch.len()
        );
    }
}

#[test]
fn writes_that_queue_behind_a_waiting_one_outlive_a_client_that_leaves_without_a_word() {
    let cluster = start();
    cluster.act(Action::pause_follower().broker(2)).unwrap();
    let mut client = TlsClient::connect(&cluster, "localhost");
    let write = requests::produce("orders", 0, Batch::of(["x"]).encode()).with_timeout_ms(500);
    for _ in 0..2 {
        client.send(9, &write).unwrap();
    }

    drop(client);

    cluster
        .wait_until(PATIENCE, |state| state.partitions[0].log_end_offset == 2)
        .unwrap();
}

#[test]
fn a_handshake_counts_as_a_connection_and_ends_with_its_broker() {
    let cluster = Cluster::builder()
        .tls(true)
        .set("max.connections", 1)
        .start()
        .unwrap();
    let mut silent = plain(&cluster);
    assert_eq!(plain(&cluster).stream.read(&mut [0]).unwrap(), 0);

    cluster.act(Action::stop_broker().broker(1)).unwrap();

    assert_eq!(silent.stream.read(&mut [0]).unwrap(), 0);
}

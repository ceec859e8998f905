//! One blocking connection to one broker.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use kafka_protocol::protocol::Request;

use super::wire;

/// Long enough for a loaded machine; only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Client {
    pub stream: TcpStream,
    pub client_id: String,
    sent: i32,
}

impl Client {
    pub fn connect(address: &str) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self {
            stream,
            client_id: "test".to_owned(),
            sent: 0,
        })
    }

    /// With PLAIN.
    pub fn log_in(&mut self, user: &str, password: &str) {
        let handshake = SaslHandshakeRequest::default().with_mechanism(wire::text("PLAIN"));
        self.call(1, &handshake).unwrap();
        let token = format!("\0{user}\0{password}");
        let request = SaslAuthenticateRequest::default().with_auth_bytes(token.into());
        assert_eq!(self.call(2, &request).unwrap().error_code, 0);
    }

    /// An error means that the connection closed, or stayed silent.
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        self.send(version, request)?;
        let (correlation_id, response) = wire::decode::<R>(self.receive_frame()?, version);
        assert_eq!(
            correlation_id, self.sent,
            "the response is to another request"
        );
        Ok(response)
    }

    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> io::Result<()> {
        self.sent += 1;
        self.send_frame(&wire::encode(request, version, self.sent, &self.client_id))
    }

    pub fn receive<R: Request>(&mut self, version: i16) -> io::Result<R::Response> {
        Ok(wire::decode::<R>(self.receive_frame()?, version).1)
    }

    pub fn send_frame(&mut self, frame: &[u8]) -> io::Result<()> {
        self.stream
            .write_all(&[&(frame.len() as i32).to_be_bytes(), frame].concat())
    }

    pub fn receive_frame(&mut self) -> io::Result<Bytes> {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.stream.read_exact(&mut frame)?;
        Ok(frame.into())
    }
}

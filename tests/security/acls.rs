//! What klamm adds to ACLs: their denials in the trace, and rules that select a user. Kafka's part is recorded.

use kafka_protocol::messages::{CreateAclsRequest, MetadataRequest};
use klamm::{Builder, Cluster, ErrorCode, EventKind, Fault};
use serde_json::{Value, json};

use crate::support::batch::Batch;
use crate::support::client::Client;
use crate::support::requests::{self, AUTHORIZER, write_acl};

const DENIED: i16 = ErrorCode::TopicAuthorizationFailed as i16;

fn builder() -> Builder {
    let builder = Cluster::builder().brokers(1).topic("orders", 1);
    builder.user("root", "secret").user("app", "secret")
}

fn guarded() -> Builder {
    builder()
        .set("authorizer.class.name", AUTHORIZER)
        .set("super.users", "User:root")
}

fn log_in(cluster: &Cluster, user: &str) -> Client {
    let mut client = Client::connect(cluster.bootstrap()).unwrap();
    client.log_in(user, "secret");
    client
}

fn write(client: &mut Client) -> i16 {
    let request = requests::produce("orders", 0, Batch::of(["x"]).encode());
    client.call(9, &request).unwrap().responses[0].partition_responses[0].error_code
}

fn set_permission(cluster: &Cluster, permission: i8) {
    let acl = write_acl("app", "orders").with_permission_type(permission);
    let request = CreateAclsRequest::default().with_creations(vec![acl]);
    let response = log_in(cluster, "root").call(3, &request).unwrap();
    assert_eq!(response.results[0].error_code, 0);
}

fn denials(cluster: &Cluster) -> Vec<Value> {
    let kinds = cluster.trace(0).into_iter().map(|event| event.kind);
    let denials = kinds.filter(|kind| matches!(kind, EventKind::Denial { .. }));
    denials.map(|kind| json!(kind)).collect()
}

#[test]
fn a_denial_is_in_the_trace_and_what_is_only_hidden_is_not() {
    let cluster = guarded().start().unwrap();
    let mut app = log_in(&cluster, "app");
    let all = MetadataRequest::default().with_topics(None);
    assert_eq!(app.call(12, &all).unwrap().topics, []);

    assert_eq!(write(&mut app), DENIED);
    set_permission(&cluster, 3);
    assert_eq!(write(&mut app), 0);
    set_permission(&cluster, 2);
    assert_eq!(write(&mut app), DENIED);

    let denial = |explicit| {
        json!({
            "event": "denial", "api": "Produce", "principal": "User:app", "host": "127.0.0.1",
            "operation": "Write", "resource_type": "Topic", "resource_name": "orders", "explicit": explicit,
        })
    };
    assert_eq!(denials(&cluster), [denial(false), denial(true)]);
    assert_eq!(cluster.records("orders", 0).unwrap().len(), 1);
}

#[test]
fn a_client_without_a_login_is_anonymous() {
    let cluster = guarded()
        .listener("plain protocol=PLAINTEXT")
        .start()
        .unwrap();
    let mut client = Client::connect(cluster.listener("plain").unwrap()).unwrap();
    assert_eq!(write(&mut client), DENIED);
    assert_eq!(denials(&cluster)[0]["principal"], "User:ANONYMOUS");
}

#[test]
fn a_held_request_meets_the_acls_of_its_release() {
    let hold = Fault::hold_request().api(klamm::Api::Produce);
    let cluster = guarded().fault(hold).start().unwrap();
    set_permission(&cluster, 3);
    let request = requests::produce("orders", 0, Batch::of(["x"]).encode());
    assert!(log_in(&cluster, "app").call(9, &request).is_err());
    assert_eq!(cluster.hits(1).unwrap(), 1);

    set_permission(&cluster, 2);
    cluster.act(klamm::Action::release().fault(1)).unwrap();

    assert_eq!(denials(&cluster).len(), 1);
    assert_eq!(cluster.records("orders", 0).unwrap().len(), 0);
}

#[test]
fn only_the_standard_authorizer_enforces_anything() {
    for class in ["", "com.example.OwnAuthorizer"] {
        let cluster = guarded()
            .set("authorizer.class.name", class)
            .start()
            .unwrap();
        assert_eq!(write(&mut log_in(&cluster, "app")), 0);
    }
}

#[test]
fn a_super_user_is_a_principal() {
    let refusal = guarded().set("super.users", "root").start().err().unwrap();
    assert!(
        refusal.to_string().contains("such as User:alice"),
        "{refusal}"
    );
}

#[test]
fn a_rule_selects_a_user_without_an_authorizer_too() {
    let rule = "error user=app error=NOT_ENOUGH_REPLICAS times=always";
    let cluster = builder().fault(rule.parse().unwrap()).start().unwrap();

    let codes = ["root", "app"].map(|user| write(&mut log_in(&cluster, user)));

    assert_eq!(codes, [0, ErrorCode::NotEnoughReplicas.code()]);
    assert_eq!(cluster.hits(1).unwrap(), 1);
}

//! Where a request comes from, and what it is about.

use core::net::{IpAddr, Ipv4Addr};

use super::acl::Requester;
use super::call::Callee;
use super::kafka::{
    Api, BrokerId, CoordinatorType, ErrorCode, ListenerId, Name, Offset, ProcessId, TopicPartition,
};
use super::security::SecurityProtocol;

/// What all the requests of one connection have in common.
#[derive(Clone, Debug)]
pub(crate) struct Session {
    /// Its number in the cluster, once the server has accepted it.
    pub connection: u64,
    pub broker: BrokerId,
    /// Decides which addresses the client is told.
    pub listener: ListenerId,
    pub protocol: SecurityProtocol,
    pub process: ProcessId,
    /// That of the latest request.
    pub client_id: Option<Name>,
    /// Who has logged in, or else the subject of the client's certificate.
    pub user: Option<Name>,
    pub host: IpAddr,
}

impl Session {
    /// On the first listener, without TLS or SASL.
    pub(crate) fn new(broker: BrokerId) -> Self {
        Self {
            connection: 0,
            broker,
            listener: 0,
            protocol: SecurityProtocol::default(),
            process: 0,
            client_id: None,
            user: None,
            host: Ipv4Addr::LOCALHOST.into(),
        }
    }

    pub(crate) fn user(&self) -> &str {
        self.user.as_deref().unwrap_or("ANONYMOUS")
    }

    pub(crate) fn requester(&self) -> Requester {
        let host = match self.host.to_canonical() {
            IpAddr::V4(host) => host.to_string(),
            // As Java spells it.
            IpAddr::V6(host) => host.segments().map(|it| format!("{it:x}")).join(":"),
        };
        Requester {
            principal: format!("User:{}", self.user()).into(),
            host: host.into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GroupProtocol {
    Classic,
    Consumer,
    Share,
}

/// A moment that rules can select as if it were a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cue {
    /// The reply to a Fetch or a ShareFetch brings records.
    Delivery,
    /// The reply to a heartbeat tells a member of a rebalance.
    Rebalance,
    /// An instalment of `--input` is due.
    Input,
    /// A process calls a dependency.
    Call,
}

/// All that a fault rule can know of a request.
#[derive(Clone, Debug)]
pub(crate) struct RequestSummary {
    /// The one that its events have, once it has arrived.
    pub number: u64,
    pub api: Api,
    pub version: i16,
    pub session: Session,
    pub transactional_ids: Vec<Name>,
    pub groups: Vec<Name>,
    /// A topic that is named without partitions has `None`.
    pub partitions: Vec<(Name, Option<i32>)>,
    /// Only for the fetches and OffsetCommit: the offset that goes with each of the partitions.
    pub offsets: Vec<Offset>,
    /// Only for Produce.
    pub acks: Option<i16>,
    /// Whether it acknowledges records of a share group, as a ShareFetch can too.
    pub acknowledges: bool,
    /// Only for a commit, an acknowledgement or a delivery: how its sender is a member of its group, if it is one.
    pub member: Option<GroupProtocol>,
    /// Set if it stands for that, and not for a request.
    pub cue: Option<Cue>,
    /// Only for a call.
    pub callee: Option<Callee>,
    /// Only for ApiVersions: the client library's name and version.
    pub software: Option<String>,
    /// Whether it also asks about something that has none of these names, such as all topics or a broker.
    pub asks_for_more: bool,
    /// Polls, heartbeats and lookups reach the trace only when they fail or meet a fault.
    pub quiet: bool,
}

impl RequestSummary {
    pub(crate) fn new(api: Api, session: Session) -> Self {
        Self {
            number: 0,
            api,
            version: 0,
            session,
            transactional_ids: Vec::new(),
            groups: Vec::new(),
            partitions: Vec::new(),
            offsets: Vec::new(),
            acks: None,
            acknowledges: false,
            member: None,
            cue: None,
            callee: None,
            software: None,
            asks_for_more: false,
            quiet: false,
        }
    }

    /// The API that it also stands for. A client chooses which request carries its acknowledgements.
    pub(crate) fn role(&self) -> Api {
        match self.api {
            Api::ShareFetch if self.is_delivery() => Api::Fetch,
            Api::ShareFetch if self.acknowledges => Api::ShareAcknowledge,
            api => api,
        }
    }

    /// Whether a rule for that API selects it. A ShareAcknowledge that only closes its session is no acknowledgement.
    pub(crate) fn counts_as(&self, api: Api) -> bool {
        (api == self.api || api == self.role())
            && (api != Api::ShareAcknowledge || self.acknowledges)
    }

    /// Whether it makes a consumer's progress last.
    pub(crate) fn commits(&self) -> bool {
        self.acknowledges || matches!(self.api, Api::OffsetCommit | Api::EndTxn)
    }

    pub(crate) fn is_delivery(&self) -> bool {
        self.cue == Some(Cue::Delivery)
    }

    pub(crate) fn add_transactional_id(&mut self, id: &str) {
        self.transactional_ids.push(id.into());
    }

    pub(crate) fn add_group(&mut self, group: &str) {
        self.groups.push(group.into());
    }

    pub(crate) fn add_topic(&mut self, topic: &str) {
        self.partitions.push((topic.into(), None));
    }

    pub(crate) fn add_partitions(&mut self, ids: impl Iterator<Item = TopicPartition>) {
        let entries = ids.map(|id| (id.topic, Some(id.partition)));
        self.partitions.extend(entries);
    }

    pub(crate) fn named_partitions(&self) -> impl Iterator<Item = TopicPartition> {
        let partitions = self.partitions.iter();
        partitions.filter_map(|(topic, index)| Some(TopicPartition::new(topic.clone(), (*index)?)))
    }

    /// Whether its broker replies without waiting for any other.
    pub(crate) fn is_answered_before_replication(&self) -> bool {
        self.acks == Some(1)
    }

    /// Whether Kafka could answer it with this error, and its reply has a place for one.
    pub(crate) fn can_get(&self, error: ErrorCode) -> bool {
        let has_place = match self.api {
            Api::DescribeGroups
            | Api::DeleteGroups
            | Api::ConsumerGroupDescribe
            | Api::ShareGroupDescribe => !self.groups.is_empty(),
            Api::DescribeTransactions => !self.transactional_ids.is_empty(),
            Api::OffsetFetch | Api::OffsetDelete | Api::DescribeLogDirs => true,
            // The others that name topics have their errors on those.
            api => !api.selectors().contains(&"topic") || !self.partitions.is_empty(),
        };
        let waits_for_replicas = self.acks.is_none_or(|acks| acks == -1);
        self.api.can_carry(error)
            && (has_place || self.asks_for_more)
            && (waits_for_replicas || error != ErrorCode::NotEnoughReplicasAfterAppend)
    }

    /// What Kafka sends in place of a passing error that clients of this version would not know to retry.
    pub(crate) fn form_of(&self, error: ErrorCode) -> ErrorCode {
        match (error, self.api, self.version) {
            (ErrorCode::CoordinatorLoadInProgress, Api::TxnOffsetCommit, ..2) => {
                ErrorCode::CoordinatorNotAvailable
            }
            (ErrorCode::KafkaStorageError, Api::Fetch, ..6) => ErrorCode::NotLeaderOrFollower,
            _ => error,
        }
    }

    /// The coordinator that it concerns. A TxnOffsetCommit names both, and goes to the group's.
    pub(crate) fn coordinator_type(&self) -> CoordinatorType {
        if self.api == Api::TxnOffsetCommit || self.transactional_ids.is_empty() {
            CoordinatorType::Group
        } else {
            CoordinatorType::Transaction
        }
    }

    /// The client id of the member that it comes from, if it is a request of that group's own protocol.
    pub(crate) fn member_of(&self, group: &str) -> Option<&str> {
        let is_member =
            self.transactional_ids.is_empty() && self.groups.iter().any(|own| **own == *group);
        self.session.client_id.as_deref().filter(|_| is_member)
    }
}

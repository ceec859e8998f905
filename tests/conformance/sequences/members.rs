//! Members of a classic group `c` and a consumer group `k`: they join, leave and commit, also in transactions.
//!
//! Where Kafka goes by hash order, they leave it no choice: `c` has two members, and `k` uses the range assignor.

use fastrand::Rng;

use super::{PARTITIONS, pick};

pub struct Members {
    /// Each one's group, name, and the argument that makes it static.
    members: [(&'static str, &'static str, String); 5],
    /// The versions of the producer `p`.
    api: &'static str,
}

impl Members {
    pub fn start(rng: &mut Rng, steps: &mut Vec<String>) -> Self {
        let names = [("c", "a"), ("c", "b"), ("k", "x"), ("k", "y"), ("k", "z")];
        let members = names.map(|(group, name)| {
            let instance = (rng.u8(..4) == 0).then(|| format!(" instance={name}"));
            (group, name, instance.unwrap_or_default())
        });
        let api = pick(rng, &["v1", "newest"]);
        steps.push(format!("init p api={api}"));
        Self { members, api }
    }

    pub fn act(&self, rng: &mut Rng, steps: &mut Vec<String>) {
        let (group, name, instance) = &self.members[pick(rng, &[0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 4])];
        let who = format!("{group} as={name}{instance}");
        let stale = pick(
            rng,
            &["", "", "", "", "", " generation=own-1", " generation=own+1"],
        );
        let offset = format!("{} offset={}", pick(rng, &PARTITIONS), steps.len());
        let api = self.api;
        match rng.u8(..100) {
            0..60 if *group == "c" => self.act_in_classic_group(rng, name, &who, stale, steps),
            0..60 => act_in_consumer_group(rng, &who, !instance.is_empty(), stale, steps),
            60..72 => steps.push(format!("offset-commit {who} {offset}{stale}")),
            72..74 => steps.push(format!("offset-commit {group} {offset}")),
            74..86 => {
                if api == "v1" {
                    steps.push(format!("add-offsets p {group} api=v1"));
                }
                let who = if rng.u8(..5) == 0 {
                    group.to_string()
                } else {
                    format!("{who}{stale}")
                };
                steps.push(format!("txn-offset-commit {who} {offset} by=p api={api}"));
            }
            86..93 => steps.push(format!(
                "{} p api={api}",
                pick(rng, &["commit", "commit", "abort", "init"])
            )),
            93..97 => steps.push(format!(
                "offset-fetch {group} {} stable={}",
                PARTITIONS.join(" "),
                rng.bool()
            )),
            _ => steps.push(pick(rng, &["describe-groups c", "consumer-describe k"]).to_owned()),
        }
    }

    fn act_in_classic_group(
        &self,
        rng: &mut Rng,
        name: &str,
        who: &str,
        stale: &str,
        steps: &mut Vec<String>,
    ) {
        // A member has one request in progress at a time.
        let mut send = |request: String, name: &str| {
            steps.push(format!("{request} give_up={name} later={name}"));
            steps.push("collect".to_owned());
        };
        let join = |who: &str| format!("join {who} +as_client");
        let sync = |who: &str| format!("sync {who} assign=a,b");
        match rng.u8(..100) {
            0..20 => {
                for request in [join, join, sync] {
                    for (_, name, instance) in &self.members[..2] {
                        send(request(&format!("c as={name}{instance}")), name);
                    }
                }
            }
            20..42 => (0..rng.u8(1..3)).for_each(|_| send(join(who), name)),
            42..48 => send(format!("{} metadata={}", join(who), rng.u8(..2)), name),
            48..70 => send(format!("{}{stale}", sync(who)), name),
            70..80 => send(format!("leave {who}"), name),
            _ => steps.push(format!("heartbeat {who}{stale}")),
        }
    }
}

pub fn act_in_consumer_group(
    rng: &mut Rng,
    who: &str,
    is_static: bool,
    stale: &str,
    steps: &mut Vec<String>,
) {
    let beat = format!("consumer-heartbeat {who}");
    steps.push(match rng.u8(..100) {
        0..30 => format!("{beat} +join topics=t assignor=range"),
        30..70 => format!("{beat} +owns_all{stale}"),
        70..78 => format!("{beat}{stale}"),
        78..88 => format!("{beat} topics={}", pick(rng, &["t", "t,u", "u"])),
        _ => format!(
            "{beat} generation={}",
            if is_static && rng.bool() { -2 } else { -1 }
        ),
    });
}

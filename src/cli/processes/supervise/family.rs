//! All that a command has started.

use std::fs;

use rustix::process::{self, Pid, Signal};

/// The descendants of a keeper. Without `/proc`, only the leader's process group can be found.
#[derive(Clone, Copy)]
pub(super) struct Family {
    pub keeper: Pid,
    pub leader: Pid,
}

impl Family {
    /// Parents come before their children. `None` if they cannot be listed.
    fn members(self) -> Option<Vec<Pid>> {
        let (mut members, mut visited) = (children(self.keeper)?, 0);
        while let Some(member) = members.get(visited) {
            members.extend(children(*member).unwrap_or_default());
            visited += 1;
        }
        Some(members)
    }

    pub(super) fn has_members(self) -> bool {
        match children(self.keeper) {
            Some(children) => !children.is_empty(),
            None => process::test_kill_process_group(self.leader).is_ok(),
        }
    }

    /// Gives whether any member got it.
    pub(super) fn signal(self, signal: Signal) -> bool {
        let Some(members) = self.members() else {
            return process::kill_process_group(self.leader, signal).is_ok();
        };
        // A signal to a group also reaches a child that is forked meanwhile. One that a member has joined is not ours.
        let own_group = |member: &Pid| {
            let group = process::getpgid(Some(*member)).ok()?;
            (group == self.leader || members.contains(&group)).then_some(group)
        };
        let (mut groups, mut was_sent) = (Vec::new(), false);
        for member in &members {
            let sent = match own_group(member) {
                Some(group) if groups.contains(&group) => continue,
                Some(group) => {
                    groups.push(group);
                    process::kill_process_group(group, signal)
                }
                None => process::kill_process(*member, signal),
            };
            was_sent |= sent.is_ok();
        }
        was_sent
    }
}

fn children(parent: Pid) -> Option<Vec<Pid>> {
    let threads = fs::read_dir(format!("/proc/{}/task", parent.as_raw_pid())).ok()?;
    let files = threads.flatten().map(|it| it.path().join("children"));
    let lists = files.flat_map(fs::read_to_string).reduce(|a, b| a + &b)?;
    let ids = lists.split_whitespace().filter_map(|id| id.parse().ok());
    Some(ids.filter_map(Pid::from_raw).collect())
}

// How things stand after a step, in words: what its caller knows, what can be read, and who reads it.

const CONDITIONS = {
  started: ["running", "good"],
  thawed: ["running", "good"],
  frozen: ["frozen", "injected"],
  dead: ["dead", "bad"],
  ended: ["ended", "quiet"],
};

/**
 * What the sender of this step's request knows at this step. For a step that no client caused, the writer whom it keeps waiting.
 * @type {(e: TraceEvent, state: PartitionState | undefined, model: Model) => Phrase}
 */
function knows(e, state, model) {
  const asked = e.request ? e : state?.log.event;
  const response = model.requests.get(asked?.request)?.response;
  const ended = response?.seq <= e.seq;
  if (!e.request && (ended || asked?.event !== "append")) return ["No client asked for this step, and none is told of it.", "quiet"];
  // A heartbeat that succeeds has no step for its reply.
  if (!response && (e.event === "group" || e.event === "member")) return [`It came with a request of ${caller(e)}.`, "quiet"];
  if (!ended) return [`Nothing yet: ${caller(asked)} waits${response ? ` until step ${response.seq}` : ""}.`];
  const [text, tone] = told(response, model);
  return [response.sent || tone !== "bad" ? text : `${text}, so ${caller(e)} cannot tell whether it took effect.`, tone];
}

/** @type {(state: PartitionState, seq: number, model: Model) => string} */
function readable(state, seq, model) {
  const { leader, log, start, highWatermark: high } = state;
  if (leader === null) return "nothing, since it has no leader";
  if (model.logs.isStopped(leader, seq)) return `nothing from its leader, broker ${leader}, which is stopped`;
  if (high === null) return "the steps that would say are left out";
  const [batches, stable] = [batchesOf(log, high), lastStableOffset(state)];
  const below = (end, statuses) => {
    const last = batches.findLast((batch) => batch.offset < end && [...statuses, "elided"].includes(batch.status));
    if (!last || Math.min(last.end, end) <= start) return "nothing";
    return last.event ? `up to offset ${last.end - 1}` : `what is below offset ${Math.min(last.end, end)}`;
  };
  const [committed, any] = [below(stable, ["committed"]), below(high, ["committed", "open", "aborted"])];
  if (committed === any) return committed;
  const holder = stable < high && batchAt(log, stable).event;
  const why = holder ? `, since ${producer(holder.producer_id, model)} holds the last stable offset at ${stable}` : "";
  return `with read_committed ${committed}${why}; with read_uncommitted ${any}`;
}

/**
 * A member's name, with what has befallen its process.
 * @type {(member: Member, seq: number, model: Model) => Phrase}
 */
function memberAt({ name, process }, seq, model) {
  const [condition, tone] = CONDITIONS[model.clients.process(process, seq)?.state ?? "started"];
  return condition === "running" ? [name, "quiet"] : [`${name}, ${condition}`, tone];
}

/**
 * For each group, or client outside any: its name, the partition's owner, and how far it has been given and has committed.
 * @type {(place: string, seq: number, model: Model) => {name: string, standing: Phrase, bars: {kind: string, end?: number, words: string}[]}[]}
 */
function readings(place, seq, model) {
  const { clients } = model;
  const none = (what) => (itemAt(model.gaps, seq) ? `nothing ${what} since the steps left out` : `nothing ${what}`);
  return clients.progress(place, seq).map(({ group, name, delivery, committed, pending }) => {
    let given = none("delivered to a member");
    if (delivery?.isUnclear) given = `deliveries unknown: ${delivery.to} is in several groups`;
    else if (delivery) given = `delivered up to offset ${delivery.end - 1}${group === undefined ? "" : `, to ${delivery.to}`}`;
    const bars = [{ kind: "delivered", end: delivery?.end, words: given }];
    if (group === undefined) return { name, standing: ["not for any one group", "quiet"], bars };
    const transaction = pending && model.transactionOf(pending);
    const isPending = pending && pending.offset !== committed && !clients.hasEndedBetween(transaction, pending.seq, seq);
    const later = isPending ? `; ${pending.offset} if “${transaction}” commits` : "";
    bars.push({ kind: "commit", end: committed, words: (committed === undefined ? none("committed") : `committed offset ${committed}`) + later });
    const owner = clients.owner(group, place, seq);
    const [text, tone] = owner ? memberAt(owner, seq, model) : [];
    return { name: `group ${name}`, standing: owner ? [`owner: ${text}`, tone] : ["no owner", "quiet"], bars };
  });
}

/** @type {(seq: number, model: Model) => Phrase[]} */
function processesAt(seq, { clients }) {
  return [...clients.processes.keys()].flatMap((name) => {
    const { state, life } = clients.process(name, seq) ?? {};
    if (!state) return [];
    const [condition, tone] = CONDITIONS[state];
    return [[`${name} ${condition}${life > 1 ? `, ${counted(life - 1, "restart")}` : ""}`, tone]];
  });
}

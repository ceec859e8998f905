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
  const { leader, log, highWatermark: high } = state;
  if (leader === null) return "nothing, since it has no leader";
  if (model.logs.isStopped(leader, seq)) return `nothing from its leader, broker ${leader}, which is stopped`;
  if (high === null) return "the steps that would say are left out";
  const [batches, stable] = [batchesOf(log, high), lastStableOffset(state)];
  const below = (end, statuses) => {
    const lastRun = (batch) => runsLeft(state, batch.offset, Math.min(batch.end, end)).at(-1);
    const counts = (batch) => batch.offset < end && [...statuses, "elided"].includes(batch.status);
    const last = batches.findLast((batch) => counts(batch) && lastRun(batch));
    if (!last) return "nothing";
    const [, to] = lastRun(last);
    return last.event && to > (state.round?.unlisted ?? 0) ? `up to offset ${to - 1}` : `what is below offset ${to}`;
  };
  const [committed, any] = [below(stable, ["committed"]), below(high, ["committed", "open", "aborted"])];
  if (committed === any) return committed;
  const holder = stable < high && holderOf(state, stable);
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
 * For each group, or connection whose group is unknown: its name, the partition's owner, and how far it has
 * been given and has committed.
 * @type {(place: string, seq: number, model: Model) => {name: string, standing: Phrase, bars: {kind: string, end?: number, words: string}[]}[]}
 */
function readings(place, seq, model) {
  const { clients, readers } = model;
  const none = (what) => (itemAt(model.gaps, seq) ? `nothing ${what} since the steps left out` : `nothing ${what}`);
  return readers.progress(place, seq).map(({ group, name, connection, delivery, isUnclear }) => {
    const given = delivery && `delivered up to offset ${delivery.end - 1}`;
    const bar = (words) => ({ kind: "delivered", end: isUnclear ? undefined : delivery?.end, words });
    if (group === undefined) {
      return { name, standing: [`connection ${connection}, group unknown`, "quiet"], bars: [bar(given)] };
    }
    const known =
      delivery ? `${given}, to ${readers.nameOf(delivery.cursor, delivery.seq)}` : none("delivered to a member");
    const committed = clients.committed(place, group, seq);
    const later =
      clients.pending(place, group, seq).map((e) => `${e.offset} if ${producer(e.producer_id, model)} commits`);
    const words = [committed === undefined ? none("committed") : `committed offset ${committed}`, ...later].join("; ");
    const bars = [bar(isUnclear ? "deliveries unknown" : known), { kind: "commit", end: committed, words }];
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

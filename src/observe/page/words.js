// Each step in plain words: who acted, what happened in the log, and what the caller was told.

/** @typedef {[text: string, tone?: string]} Phrase */

/** @type {(count: number, noun: string, plural?: string) => string} */
const counted = (count, noun, plural = `${noun}s`) => `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;

/** @type {(from: number, end: number) => string} */
const offsets = (from, end) => (end - from === 1 ? `offset ${from}` : `offsets ${from}–${end - 1}`);

/** @type {(e: TraceEvent) => string} */
const written = (e) => `${placeOf(e)} ${offsets(e.offset, e.offset + e.records)}`;

/** @type {(items: string[]) => string} */
const few = (items) => items.slice(0, 3).join(", ") + (items.length > 3 ? ` and ${items.length - 3} more` : "");

/** @type {(e: TraceEvent) => string} */
const caller = (e) => e.client_id || "a client";

/** @type {(payload: TraceEvent) => string} */
const content = ({ key, value }) => (key === null ? "" : `${key} = `) + value;

const EFFECTS = {
  "drop-request": "will be lost before it is applied",
  "drop-response": "will be applied, but its reply will be lost",
  "hold-request": "is held back until it is released",
  "delay-request": "will be applied late",
  "delay-response": "will be applied, and answered late",
  error: "will be refused with an error",
  "error-after-apply": "will be applied, but answered with an error",
  "crash-broker": "will be applied, and then its broker crashes",
  observe: "is only counted",
  throttle: "will be applied, and its client throttled",
};

const TRANSACTION_STATES = {
  Empty: "is ready",
  Ongoing: "begins",
  PrepareCommit: "is decided: commit",
  PrepareAbort: "is decided: abort",
  CompleteCommit: "is committed",
  CompleteAbort: "is aborted",
  Dead: "is forgotten",
};

/** @type {Record<string, (e: TraceEvent, model: Model) => Phrase>} */
const HAPPENED = {
  append(e) {
    const what = e.payloads ? few(e.payloads.map((p) => `“${content(p)}”`)) : counted(e.records, "record");
    const from = e.producer_id === null ? "no idempotence" : `producer ${e.producer_id}, sequence ${e.sequence}`;
    return [`Appends ${what} at ${written(e)} (${from}${e.transactional ? ", in a transaction" : ""})`];
  },
  duplicate: (e) =>
    e.mistaken
      ? [`Takes a new batch of producer ${e.producer_id} for a retry of sequence ${e.sequence}: appends nothing`, "bad"]
      : [`Knows the retry of producer ${e.producer_id}, sequence ${e.sequence}: appends nothing`, "notable"],
  "uncommitted-read": (e) => [`Reads ${placeOf(e)} ${offsets(e.offset, e.end_offset)} with read_uncommitted, where a transaction is open or aborted`, "notable"],
  reject: (e) => [`Refuses${e.topic === undefined ? "" : ` a batch for ${placeOf(e)}`}: ${e.reason}`, "bad"],
  marker: (e) => [`Appends producer ${e.producer_id}'s ${e.forced ? "forced " : ""}${e.committed ? "commit" : "abort"} marker at ${placeOf(e)} offset ${e.offset}`],
  "follower-append": (e) => [`Copies ${placeOf(e)} ${offsets(e.from, e.log_end_offset)} from the leader`, "quiet"],
  "follower-progress": (e) => [`Tells the leader that its copy of ${placeOf(e)} ends at ${e.known_to_leader}`, "quiet"],
  isr: (e) => [`The in-sync replicas of ${placeOf(e)} are now ${e.isr.join(", ") || "none"} (${e.reason})`],
  replicas: (e) => [`The replicas of ${placeOf(e)} are now on brokers ${e.replicas.join(", ")} (${e.reason})`, "notable"],
  "high-watermark"(e) {
    const held = e.last_stable_offset < e.high_watermark;
    const effect = held ? `; the last stable offset is ${e.last_stable_offset}` : "";
    return [`Moves the high watermark of ${placeOf(e)} to ${e.high_watermark}${effect}`, "quiet"];
  },
  leader(e, model) {
    if (e.leader === null) return [`${placeOf(e)} has no leader: ${e.reason}`, "bad"];
    if (e.leader_epoch === 0) return [`${placeOf(e)} is created, with broker ${e.leader} as its leader`, "quiet"];
    const end = model.state(placeOf(e), e.seq - 1)?.log.end ?? 0;
    const gone = end > e.log_end_offset ? `, without ${offsets(e.log_end_offset, end)}` : "";
    return [`Broker ${e.leader} now leads ${placeOf(e)}${gone} (${e.unclean ? "unclean; " : ""}${e.reason})`, gone || e.unclean ? "bad" : "notable"];
  },
  truncate: (e) => [`Drops ${placeOf(e)} ${offsets(e.log_end_offset, e.from)}, which the leader never had`, "bad"],
  "delete-records": (e) => [`Deletes ${placeOf(e)} below offset ${e.log_start_offset} (${e.reason})`],
  compact: (e) => [
    `Compacts ${placeOf(e)} below offset ${e.end_offset}, which removes ${counted(e.removed, "record")} (${e.reason})`,
  ],
  "delete-partition": (e) => [`${placeOf(e)} is deleted`],
  "forget-producers": (e) => [`${placeOf(e)} forgets producer ${few(e.producer_ids)}, and would not know a retry`],
  transaction: (e) => [`Transaction “${e.transactional_id}” ${TRANSACTION_STATES[e.state]} (producer ${e.producer_id}, epoch ${e.producer_epoch}; ${e.reason})`],
  "repeated-end": (e) => [`Knows the retry: “${e.transactional_id}” is already ${e.committed ? "committed" : "aborted"}`, "notable"],
  group: (e) => [`Group “${e.group}” is ${e.state} with ${counted(e.members, "member")}, generation ${e.generation} (${e.reason})`],
  "offset-commit": (e) => [`Group “${e.group}” ${e.pending ? "will resume" : "resumes"} ${placeOf(e)} at offset ${e.offset}${e.pending ? " if its transaction commits" : ""}`],
  fault: (e) => [`${e.effect}: this ${e.api} ${EFFECTS[e.effect]}`, "injected"],
  action: (e) => [e.refused ? `${e.words} was refused: ${e.refused}` : e.words, "injected"],
  // A reply changes nothing, but where it misleads, the truth belongs beside it.
  response(e, model) {
    const { writes = [], decision } = model.requests.get(e.request) ?? {};
    const failed = !e.sent || e.error;
    if (e.api === "EndTxn" && failed) {
      if (!decision) return ["Nothing was decided", "quiet"];
      return [`The transaction is ${decision.committed || decision.state === "PrepareCommit" ? "committed" : "aborted"} all the same`, "notable"];
    }
    if (e.api !== "Produce") return [""];
    if (!writes.length) return ["Nothing was written", "quiet"];
    const fates = writes.map((write) => [write, fate(write, e.seq, model)]);
    const gone = fates.some(([, fate]) => fate === GONE || fate === ANOTHER);
    const tone = failed ? (gone || writes[0].acks === 0 ? "quiet" : "notable") : gone ? "bad" : "quiet";
    return [few(fates.map(([write, fate]) => `${written(write)} ${write.records === 1 ? "is" : "are"} ${fate}`)), tone];
  },
};

const GONE = "gone from the leader's log";
const ANOTHER = "another batch: this one was not stored";

/** @type {(write: TraceEvent, seq: number, model: Model) => string} */
function fate(write, seq, model) {
  const state = model.state(placeOf(write), seq);
  if (write.event === "duplicate") return write.mistaken ? ANOTHER : "in the log once, not twice";
  if (!state || upTo(state.log, write.offset + write.records).event !== write) return GONE;
  if (write.offset >= state.highWatermark) return "in the leader's log, not yet replicated";
  return write.transactional ? "in the log, inside a transaction" : "in the log, and committed";
}

/** @type {(e: TraceEvent, model: Model) => Phrase} */
const happened = (e, model) => HAPPENED[e.event]?.(e, model) ?? [e.event];

/** @type {(e: TraceEvent, model: Model) => boolean} */
const wantsNoReply = (e, model) => model.requests.get(e.request)?.writes[0]?.acks === 0;

/** @type {(e: TraceEvent, model: Model) => Phrase} */
function told(e, model) {
  if (e.event === "append" && e.acks !== 0) return [`nothing yet: ${caller(e)} waits`, "quiet"];
  if (e.event === "duplicate") return [`nothing yet: ${caller(e)} has sent it again`, "quiet"];
  if (e.event !== "response") return [""];
  if (wantsNoReply(e, model)) return ["Nothing: it sent with acks=0", "quiet"];
  if (!e.sent) return [`✕ No reply to its ${e.api}`, "bad"];
  const failures = e.partitions.filter((p) => p.error);
  if (failures.length) return [`✕ ${e.api}: ${few(failures.map((p) => `${p.error} for ${placeOf(p)}`))}`, "bad"];
  if (e.error) return [`✕ ${e.api}: ${e.error}`, "bad"];
  const where = few(e.partitions.filter((p) => p.offset !== undefined).map((p) => `${placeOf(p)} offset ${p.offset}`));
  if (e.api === "Produce") return [`✓ Stored at ${where}`, "good"];
  if (e.api === "Fetch" && where) return [`✓ Records from ${where}`];
  const decision = e.api === "EndTxn" && model.requests.get(e.request)?.decision;
  if (decision) return [`✓ ${decision.committed || decision.state === "PrepareCommit" ? "Committed" : "Aborted"}`, "good"];
  return [`✓ ${e.api} succeeded`, "quiet"];
}

/**
 * What the sender of this step's request knows at this step. For a step that no client caused, the writer whom it keeps waiting.
 * @type {(e: TraceEvent, state: PartitionState | undefined, model: Model) => Phrase}
 */
function knows(e, state, model) {
  const asked = e.request ? e : state?.log.event;
  const response = model.requests.get(asked?.request)?.response;
  const ended = response?.seq <= e.seq;
  if (!e.request && (ended || !asked?.request)) return ["No client asked for this step, and none is told of it.", "quiet"];
  if (!ended) return [`Nothing yet: ${caller(asked)} waits${response ? ` until step ${response.seq}` : ""}.`];
  const [text, tone] = told(response, model);
  return [response.sent || tone !== "bad" ? text : `${text}, so ${caller(e)} cannot tell whether it took effect.`, tone];
}

/** @type {(state: PartitionState) => string} */
function readable(state) {
  const [high, stable] = [state.highWatermark, lastStableOffset(state)];
  if (high === null) return "The trace no longer says.";
  const below = (end) => (end > state.start ? `up to offset ${end - 1}` : "nothing");
  return stable === high ? below(high) : `${below(high)}, but with read_committed ${below(stable)}`;
}

/** @type {(e: TraceEvent, model: Model) => string} */
function actor(e, model) {
  if (e.event === "response") return caller(e);
  if (e.event === "fault") return `fault rule ${e.fault}`;
  if (e.event === "action") return "the test";
  if (["isr", "replicas", "leader", "delete-partition"].includes(e.event)) return "controller";
  if (e.event.startsWith("follower") || e.event === "truncate") return `broker ${e.broker}, follower`;
  if (e.topic === undefined || e.event === "offset-commit") return "coordinator";
  if (e.event === "reject") return "broker";
  const leader = model.state(placeOf(e), e.seq)?.leader;
  return leader ? `broker ${leader}, leader` : "leader";
}

/** @type {(e: TraceEvent, model: Model) => boolean} */
const isTrouble = (e, model) =>
  ["fault", "reject", "duplicate", "repeated-end", "truncate"].includes(e.event) ||
  (e.event === "leader" && e.leader_epoch > 0) ||
  (e.event === "response" && told(e, model)[1] === "bad");

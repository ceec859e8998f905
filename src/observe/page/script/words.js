// Each step in plain words: who acted, what happened in the log, and what the caller was told.

const NUMBERS = new Intl.NumberFormat("en");
/** So many characters of a key or value fit in a row. */
const FIELD_IN_ROW = 32;

/** @type {(count: number, noun: string, plural?: string) => string} */
const counted = (count, noun, plural = `${noun}s`) => `${NUMBERS.format(count)} ${count === 1 ? noun : plural}`;

/** @type {(from: number, end: number) => string} */
const offsets = (from, end) => (end - from === 1 ? `offset ${from}` : `offsets ${from}–${end - 1}`);

/** @type {(e: TraceEvent) => string} */
const written = (e) => `${placeOf(e)} ${offsets(e.offset, e.offset + e.records)}`;

/** @type {(items: string[], total?: number) => string} */
function few(items, total = items.length) {
  const shown = items.slice(0, 3);
  return shown.join(", ") + (total > shown.length ? ` and ${NUMBERS.format(total - shown.length)} more` : "");
}

/**
 * Only text is in quotation marks, so that none can pass for a tombstone.
 * @type {(payload: TraceEvent, room: number) => string}
 */
function content({ key, value }, room) {
  const quoted = (text) => (text.length > room ? `“${text.slice(0, room).replace(/[\ud800-\udbff]$/, "")}…”` : `“${text}”`);
  return (key === null ? "" : `${quoted(key)} = `) + (value === null ? "tombstone" : quoted(value));
}

/** @type {(id: number, model: Model) => string} */
const producer = (id, model) => model.clients.producer(id) ?? `producer id ${id}`;

/**
 * The sender of a batch.
 * @type {(e: TraceEvent, model: Model) => string}
 */
function writer(e, model) {
  const { transactionalIds, producers } = model.clients;
  return transactionalIds.has(e.producer_id) ? `${caller(e)} as ${producer(e.producer_id, model)}` : (producers.get(e.producer_id) ?? caller(e));
}

/**
 * Puts names in the place of the producer ids in the cluster's own words.
 * @type {(text: string, model: Model) => string}
 */
function withProducerNames(text, model) {
  return text.replace(/" \(producer id \d+\)/, '"').replace(/\bproducer (?:ids? )?(\d+)(?: and (\d+))?/g, (words, ...ids) => {
    const names = ids.slice(0, 2).filter(Boolean).map((id) => model.clients.producer(Number(id)));
    return names.includes(undefined) ? words : `producer${names.length > 1 ? "s" : ""} ${names.join(" and ")}`;
  });
}

/**
 * The reason for a group's event, with names in the place of member ids.
 * @type {(e: TraceEvent, model: Model) => string}
 */
function groupReason({ seq, group, reason }, { clients }) {
  for (const at of [seq, seq - 1]) {
    for (const [id, { member }] of clients.group(group, at)?.members ?? []) {
      reason = ` ${reason} `.split(` ${id} `).join(` ${member.name} `).slice(1, -1);
    }
  }
  // One that never became a member is known only by its client id.
  return reason.replace(/-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b/g, "");
}

/** @type {(seat: Seat) => string} */
const owns = ({ member, places }) => `${member.name} owns ${few(places) || "nothing"}`;

const PROCESS_STATES = {
  started: ["starts"],
  frozen: ["is frozen", "injected"],
  thawed: ["is thawed, and goes on where it was", "injected"],
};

const EFFECTS = {
  "drop-request": "will be lost before it is applied",
  "drop-response": "will be applied, but its reply will be lost",
  "hold-request": "is held back until it is released",
  "delay-request": "will be applied late",
  "delay-response": "will be applied, and answered late",
  error: "will be refused with an error",
  "error-after-apply": "will be applied, but answered with an error",
  "crash-broker": "will be applied, and then its broker crashes",
  observe: "sets the rule off, and is applied as usual",
  throttle: "will be applied, and its client throttled",
};

/** @type {(e: TraceEvent) => string} */
const callOf = (e) => `call${e.call ? ` “${e.call}”` : ""} to ${e.proxy}`;

/** @type {Record<string, Phrase>} */
const CALL_OUTCOMES = {
  answered: [""],
  lost: ["It never arrived", "quiet"],
  refused: ["It never arrived", "quiet"],
  unanswered: ["It arrived, and may have taken effect", "notable"],
  "reply-lost": ["It was carried out all the same", "notable"],
};

const UNLOCKS = {
  accepted: "accepts",
  rejected: "rejects",
  gap: "finds no record at",
  released: "releases",
  "timed-out": "runs out of time for",
  "session-closed": "ends its session, and gives back",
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

/** @type {Record<string, (e: TraceEvent, model: Model, room: number) => Phrase>} */
const HAPPENED = {
  gap: (e) => [`${counted(e.missing, e.routine ? "routine step" : "step")} left out`, "quiet"],
  append(e, model, room) {
    const what = e.payloads ? few(e.payloads.slice(0, 3).map((p) => content(p, room)), e.records) : counted(e.records, "record");
    const how = e.producer_id === null ? "no idempotence" : `sequence ${e.sequence}`;
    const isCopy = model.findingAt(e)?.kind === "duplicate";
    const copy = e.records === 1 ? ", a duplicate" : ", with a duplicate";
    return [`Appends ${written(e)}${isCopy ? copy : ""}: ${what} (from ${writer(e, model)}, ${how})`, isCopy ? "bad" : ""];
  },
  duplicate: (e, model) =>
    e.mistaken
      ? [`Takes a new batch for a retry, and appends nothing (from ${writer(e, model)}, sequence ${e.sequence})`, "bad"]
      : [`Knows the retry, and appends nothing (from ${writer(e, model)}, sequence ${e.sequence})`, "notable"],
  "uncommitted-read": (e) => [`Reads ${placeOf(e)} ${offsets(e.offset, e.end_offset)} with read_uncommitted, where a transaction is open or aborted`, "notable"],
  "first-fetch": (e) =>
    [`Asks for ${placeOf(e)} from offset ${e.offset}, for the first time on connection ${e.connection}`, "quiet"],
  reject: (e, model) => [`Refuses${e.topic === undefined ? "" : ` a batch for ${placeOf(e)}`}: ${withProducerNames(e.reason, model)}`, "bad"],
  denial(e) {
    const acl = `${e.principal} to ${e.operation} the ${e.resource_type} “${e.resource_name}” from ${e.host}`;
    return [`Refuses its ${e.api}: ${e.explicit ? "an ACL denies" : "no ACL allows"} ${acl}`, "bad"];
  },
  marker: (e, model) => [
    `Appends ${placeOf(e)} offset ${e.offset}: the ${e.forced ? "forced " : ""}${e.committed ? "commit" : "abort"} marker of ${producer(e.producer_id, model)}`,
  ],
  "follower-append": (e) => [`Copies ${placeOf(e)} ${offsets(e.from, e.log_end_offset)} from the leader`, "quiet"],
  "follower-progress": (e) => [`Tells the leader that its copy of ${placeOf(e)} ends at ${e.known_to_leader}`, "quiet"],
  isr: (e) => [`The in-sync replicas of ${placeOf(e)} are now ${e.isr.join(", ") || "none"} (${e.reason})`],
  replicas: (e) => [`The replicas of ${placeOf(e)} are now on brokers ${e.replicas.join(", ")} (${e.reason})`, "notable"],
  "high-watermark"(e, model) {
    const [place, stable] = [placeOf(e), e.last_stable_offset];
    const name = (holder) => (holder ? producer(holder.producer_id, model) : "a transaction");
    const next = name(model.logs.state(place, e.seq).holder);
    const isHeld = stable < e.high_watermark;
    const held = released(e, model);
    if (held) {
      const holder = name(held.holder ?? holderOf(held, held.stable));
      return [`Releases the last stable offset of ${place}, which ${holder} held at ${held.stable}: it moves to ${stable}${isHeld ? `, where ${next} holds it` : ""}`];
    }
    return [`Moves the high watermark of ${place} to ${e.high_watermark}${isHeld ? `; ${next} holds the last stable offset at ${stable}` : ""}`, "quiet"];
  },
  leader(e, model) {
    if (e.leader === null) return [`${placeOf(e)} has no leader: ${e.reason}`, "bad"];
    if (e.leader_epoch === 0) return [`${placeOf(e)} is created, with broker ${e.leader} as its leader`, "quiet"];
    const [before, now] = [e.seq - 1, e.seq].map((seq) => model.logs.state(placeOf(e), seq)?.log ?? UNSEEN);
    const parting = partingOf(before, now);
    const gone = before.end > parting ? `, without ${offsets(parting, before.end)}` : "";
    // Where the old leader's log is not known to its end, neither is what the new one has beyond it.
    const isKnown = before === EMPTY || before.event;
    const back = isKnown && now.end > parting ? `, ${gone ? "but " : ""}with its own ${offsets(parting, now.end)} from before` : "";
    return [`Broker ${e.leader} now leads ${placeOf(e)}${gone}${back} (${e.unclean ? "unclean; " : ""}${e.reason})`, gone || e.unclean ? "bad" : "notable"];
  },
  truncate: (e) => [`Drops ${placeOf(e)} ${offsets(e.log_end_offset, e.from)}, which the leader never had`, "bad"],
  "delete-records": (e) => [`Deletes ${placeOf(e)} below offset ${e.log_start_offset} (${e.reason})`],
  compact: (e) => [
    `Compacts ${placeOf(e)} below offset ${e.end_offset}, which removes ${counted(e.removed, "record")} (${e.reason})`,
  ],
  "delete-partition": (e) => [`${placeOf(e)} is deleted`],
  "forget-producers": (e, model) => [`${placeOf(e)} forgets ${few(e.producer_ids.map((id) => producer(id, model)))}, and would not know a retry`],
  transaction: (e, model) => [
    `Transaction “${e.transactional_id}” ${TRANSACTION_STATES[e.state]} (${withProducerNames(e.reason, model)}; epoch ${e.producer_epoch})`,
    e.state === "PrepareAbort" ? "notable" : "",
  ],
  "repeated-end": (e) => [`Knows the retry: “${e.transactional_id}” is already ${e.committed ? "committed" : "aborted"}`, "notable"],
  group(e, model) {
    const members = [...model.clients.group(e.group, e.seq).members.values()];
    const why = groupReason(e, model);
    const news = e.state === "Stable" && members.length ? `${few(members.slice(0, 3).map(owns), e.members)} (${why}; ` : `${why} (${counted(e.members, "member")}, `;
    return [`Group “${e.group}” is ${e.state}: ${news}generation ${e.generation})`, isEviction(e) ? "notable" : ""];
  },
  member(e, { clients }) {
    const member = clients.member(e);
    const before = clients.group(e.group, (clients.group(e.group, e.seq)?.seq ?? 0) - 1)?.members.get(e.member_id);
    const places = e.partitions.map(placeOf);
    const lost = before?.places.filter((place) => !places.includes(place)) ?? [];
    const loses = lost.length ? `, and no longer owns ${few(lost)}` : "";
    if (e.left) return [`${member.name} is out of group “${e.group}”${loses}`];
    if (!before && !places.length) return [`${member.name} is now in group “${e.group}”`, "quiet"];
    return [`${owns({ member, places })} in group “${e.group}”${loses}`];
  },
  process(e, model) {
    const [words, tone] = PROCESS_STATES[e.state] ?? [];
    if (!words) return [`${e.name} ${e.reason}`, isDeath(e) ? "bad" : "quiet"];
    if (e.state === "started" && model.clients.process(e.name, e.seq).life > 1) return [`${e.name} starts again`, "notable"];
    return [`${e.name} ${words}${e.reason ? ` ${e.reason}` : ""}`, tone];
  },
  "offset-commit"(e, model) {
    const doubts = doubtsOfCommit(e, model);
    const isUnfenced = e.pending && e.generation < 0 && model.clients.group(e.group, e.seq)?.members.size;
    const words = e.pending ? `will resume ${placeOf(e)} at offset ${e.offset} if its transaction commits` : `resumes ${placeOf(e)} at offset ${e.offset}`;
    const notes = [...doubts, ...(isUnfenced ? ["the commit names no generation, so the group cannot refuse it"] : [])];
    return [[`Group “${e.group}” ${words}`, ...notes].join("; "), doubts.length ? "notable" : ""];
  },
  unlock(e, { clients }) {
    const records = `${placeOf(e)} ${offsets(e.offset, e.end_offset)}`;
    const dropped = isDropped(e) ? `, which group “${e.group}” drops at its limit of deliveries` : "";
    const words = `${clients.member(e)?.name ?? e.member_id} ${UNLOCKS[e.how]} ${records}${dropped} (delivery ${e.delivery_count})`;
    return [words, dropped ? "bad" : { accepted: "", gap: "quiet" }[e.how] ?? "notable"];
  },
  fault: (e) => [`${e.effect}: this ${e.api} ${EFFECTS[e.effect]}`, "injected"],
  "call-fault": (e) => [`${e.effect}: this ${callOf(e)} ${EFFECTS[e.effect]}`, "injected"],
  call: (e) => CALL_OUTCOMES[e.outcome],
  action: (e) => [e.refused ? `${e.words} was refused: ${e.refused}` : e.words, "injected"],
  // A reply changes nothing, but where it misleads, the truth belongs beside it.
  response(e, model) {
    if (e.api === "Fetch") return redelivery(e, model);
    if (!model.hasWholeRequest(e)) return [""];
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
  const state = model.logs.state(placeOf(write), seq);
  if (write.event === "duplicate") return write.mistaken ? ANOTHER : "in the log once, not twice";
  if (!state || upTo(state.log, write.offset + write.records).event !== write) return GONE;
  if (!runsLeft(state, write.offset, write.offset + write.records).length) return "already deleted or compacted away";
  if (write.offset >= state.highWatermark) return "in the leader's log, not yet replicated";
  return write.transactional ? "in the log, inside a transaction" : "in the log, and committed";
}

/**
 * The state before a step that lets the last stable offset past a transaction.
 * @type {(e: TraceEvent, model: Model) => PartitionState | undefined}
 */
function released(e, model) {
  const before = model.logs.state(placeOf(e), e.seq - 1);
  if (!before || before.highWatermark === null) return undefined;
  const stable = lastStableOffset(before);
  return stable < before.highWatermark && stable < e.last_stable_offset ? { ...before, stable } : undefined;
}

/** @type {(e: TraceEvent, model: Model) => string[]} */
function doubtsOfCommit(e, { clients }) {
  const before = clients.committed(placeOf(e), e.group, e.seq - 1);
  const owner = e.generation !== undefined && clients.owner(e.group, placeOf(e), e.seq);
  // A transaction need not name a member, and its producer has a client id of its own.
  const isAnothers = owner && (e.member_id ? owner.id !== e.member_id : owner.process !== e.process);
  const committer = clients.member(e)?.name ?? caller(e);
  return [
    ...(e.offset < before ? [`that is back from ${before}`] : []),
    ...(isAnothers ? [`${committer} commits what ${owner.name} owns`] : []),
  ];
}

/** @type {(e: TraceEvent, model: Model) => Phrase} */
function redelivery(e, { readers }) {
  const repeats = delivered(e).flatMap((p) => {
    const { cursor, seq } = readers.deliveryBefore(e, p) ?? {};
    const before = cursor && `${readers.nameOf(cursor, seq)} was given it at step ${seq}`;
    return before ? [`Delivers ${placeOf(p)} again from offset ${p.offset}: ${before}`] : [];
  });
  return [few(repeats), "notable"];
}

/** @type {(e: TraceEvent, model: Model, room?: number) => Phrase} */
const happened = (e, model, room = FIELD_IN_ROW) => HAPPENED[e.event]?.(e, model, room) ?? [e.event];

/** How the protocol moves a member along. A rule that injects one of these errors is still a fault. */
const GROUP_PROMPTS = {
  "JoinGroup MEMBER_ID_REQUIRED": "Given a member id, to join with",
  "JoinGroup REBALANCE_IN_PROGRESS": "Told to join again",
  "SyncGroup REBALANCE_IN_PROGRESS": "Told to join again",
  "Heartbeat REBALANCE_IN_PROGRESS": "Told to join again",
};

/** @type {(e: TraceEvent, model: Model) => boolean} */
const wantsNoReply = (e, model) => model.requests.get(e.request)?.writes[0]?.acks === 0;

/** @type {(e: TraceEvent, model: Model) => Phrase} */
function told(e, model) {
  if (e.event === "append" && e.acks !== 0) return [`nothing yet: ${caller(e)} waits`, "quiet"];
  if (e.event === "duplicate") return [`nothing yet: ${caller(e)} has sent it again`, "quiet"];
  if (e.outcome === "answered") return [`Its ${callOf(e)} was answered`, "quiet"];
  if (e.outcome) return [`✕ ${e.outcome === "refused" ? "503" : "No reply"} to its ${callOf(e)}`, "bad"];
  if (e.event !== "response") return [""];
  if (wantsNoReply(e, model)) return ["Nothing: it sent with acks=0", "quiet"];
  // A consumer that closes leaves its last poll behind.
  if (!e.sent && isFetch(e) && !model.requests.get(e.request).fault) return [`No reply to its ${e.api}: the connection had closed`, "quiet"];
  if (!e.sent) return [`✕ No reply to its ${e.api}`, "bad"];
  const prompt = !model.requests.get(e.request).fault?.effect.startsWith("error") && GROUP_PROMPTS[`${e.api} ${e.error}`];
  if (prompt) return [`${prompt} (${e.error})`, "quiet"];
  const { fault, places } = model.requests.get(e.request);
  const created = e.api === "Metadata" && e.error && !fault ? [...places] : [];
  if (created.length) return [`Told to ask again for the new ${few(created)} (${e.error})`, "quiet"];
  const failures = e.partitions.filter((p) => p.error);
  if (failures.length) return [`✕ ${e.api}: ${few(failures.map((p) => `${p.error} for ${placeOf(p)}`))}`, "bad"];
  if (e.error) return [`✕ ${e.api}: ${e.error}`, "bad"];
  const where = few(e.partitions.filter((p) => p.offset !== undefined).map((p) => `${placeOf(p)} ${offsets(p.offset, p.end_offset ?? p.offset + 1)}`));
  if (e.api === "Produce") return [`✓ Stored at ${where}`, "good"];
  if (isFetch(e) && where) return [`✓ Given ${where}`];
  const decision = e.api === "EndTxn" && model.requests.get(e.request)?.decision;
  if (decision) return [`✓ ${decision.committed || decision.state === "PrepareCommit" ? "Committed" : "Aborted"}`, "good"];
  return [`✓ ${e.api} succeeded`, "quiet"];
}

/** @type {(e: TraceEvent, model: Model) => string} */
function actor(e, model) {
  if (e.event === "gap") return "";
  if (e.event === "response" || e.event === "first-fetch") return model.sender(e);
  if (e.event === "call") return caller(e);
  if (e.event.endsWith("fault")) return `fault rule ${e.fault}`;
  if (e.event === "action") return "klamm";
  if (e.event === "process") return e.name;
  if (e.event === "denial") return "authorizer";
  if (["isr", "replicas", "leader", "delete-partition"].includes(e.event)) return "controller";
  if (e.event.startsWith("follower") || e.event === "truncate") return `broker ${e.broker}, follower`;
  if (e.topic === undefined || e.event === "offset-commit") return "coordinator";
  if (e.event === "reject") return "broker";
  const leader = model.logs.state(placeOf(e), e.seq)?.leader;
  return leader != null ? `broker ${leader}, leader` : "leader";
}

/** @type {(e: TraceEvent) => boolean} */
const isFetch = (e) => e.api === "Fetch" || e.api === "ShareFetch";

/** @type {(e: TraceEvent) => boolean} */
const isDropped = (e) => !e.comes_again && !["accepted", "rejected", "gap"].includes(e.how);

/** @type {(e: TraceEvent) => boolean} */
const isEviction = (e) => / (session|rebalance) timeout| was expired | was frozen/.test(e.reason);

/** @type {(e: TraceEvent) => boolean} */
const isDeath = (e) => e.state === "dead" || (e.state === "ended" && !/ status 0$| end of the run$/.test(e.reason));

/** These break nothing, or have a step of their own that says what they broke. */
const CALM_ACTIONS = /^(create|start|step|resume|release|restore|heal|compact|write-input)|-client$/;

/** @type {Record<string, (e: TraceEvent, model: Model) => boolean>} */
const TROUBLE = {
  reject: () => true,
  denial: () => true,
  duplicate: () => true,
  truncate: () => true,
  "repeated-end": () => true,
  fault: (e) => isFault(e),
  "call-fault": (e) => isFault(e),
  call: (e) => e.outcome !== "answered",
  action: (e) => !CALM_ACTIONS.test(e.action),
  leader: (e) => e.leader_epoch > 0,
  transaction: (e) => e.state === "PrepareAbort",
  group: isEviction,
  unlock: (e) => e.how === "timed-out" || isDropped(e),
  "offset-commit": (e, model) => doubtsOfCommit(e, model).length > 0,
  process: (e) => e.state === "frozen" || isDeath(e),
  response: (e, model) => told(e, model)[1] === "bad",
};

/** @type {(e: TraceEvent, model: Model) => boolean} */
const isTrouble = (e, model) => Boolean(TROUBLE[e.event]?.(e, model) || model.findingAt(e));
